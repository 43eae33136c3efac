#include "forward.h"

#include "base/memory.h"

static const char *const base_libraries[] = {"libc10.so", "libtensorflow_framework.so"};

void *framework_symbol(const char *symbol, const void *sibling)
{
    struct object object;
    void *found = object_holding(sibling, &object) ? real_function(&object, symbol) : NULL;

    for (size_t index = 0; !found && index < COUNT_OF(base_libraries); index++) {
        if (object_named(base_libraries[index], &object))
            found = real_function(&object, symbol);
    }
    if (found)
        keep_loaded(found);
    return found;
}
