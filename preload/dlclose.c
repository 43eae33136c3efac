#include "dlclose.h"

#include <dlfcn.h>

#include "next.h"
#include "record/stacks/code.h"

_Atomic uint64_t closed_libraries;

int close_own_handle(void *handle)
{
    static __typeof__(dlclose) *_Atomic next;

    if (!next)
        next = next_symbol("dlclose");
    return next(handle);
}

EXPORT int dlclose(void *handle)
{
    code_unloading_begins();

    int result = close_own_handle(handle);
    code_unloading_ends();
    closed_libraries++;
    return result;
}
