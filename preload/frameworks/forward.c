#include "forward.h"

#include "../loader/symbols.h"
#include "base/affixes.h"
#include "base/memory.h"
#include "record/environment.h"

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

bool is_framework(const struct object *definer)
{
    const char *preloads = environment_get("LD_PRELOAD"), *name = definer->name;

    if (starts_with(name, "libc10") || starts_with(name, "libtorch") ||
        starts_with(name, "libtensorflow"))
        return true;
    return !preloads || !strstr(preloads, name) || !object_binds(definer, "dlsym");
}
