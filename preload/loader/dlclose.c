/* The hook of dlclose(), after which other code may lie at the same addresses. */
#include <dlfcn.h>

#include "../next.h"
#include "record/stacks/code.h"
#include "watch.h"

EXPORT int dlclose(void *handle)
{
    static __typeof__(dlclose) *_Atomic next;

    if (!next)
        next = next_symbol("dlclose");
    prepare_for_unloading();
    code_unloading_begins();

    int result = next(handle);
    code_unloading_ends();
    if (!result)
        notice_objects();
    return result;
}
