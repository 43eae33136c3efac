#include "forward.h"

#include <dlfcn.h>

#include "../next.h"
#include "../own_work.h"
#include "objects.h"

static void *search_object(const char *symbol, const struct object *object)
{
    /* Closing an object's last handle locks the list, so one is left open. */
    if (list_may_stay_locked())
        dlopen(object->path, RTLD_LAZY | RTLD_NOLOAD);
    return symbol_in_scope_of(object->path, symbol);
}

static void *search_scope(const char *symbol, const void *caller)
{
    struct object object;
    void *found = next_symbol(symbol);

    if (!found && object_holding(caller, &object) && object.path[0])
        found = search_object(symbol, &object);
    return found;
}

/* dlopen inside dl_iterate_phdr would take the loader's two locks in the wrong order. */
static void *search_everywhere(const char *symbol)
{
    struct object object;
    void *found = NULL;

    for (size_t index = 0; !found && object_numbered(index, &object); index++) {
        if (object.path[0] && object_binds(&object, symbol))
            found = search_object(symbol, &object);
    }
    return found;
}

static void keep_loaded(const void *function)
{
    struct object object;

    if (object_holding(function, &object) && object.path[0])
        dlopen(object.path, RTLD_LAZY | RTLD_NOLOAD);
}

static void *search(const char *symbol, const void *caller, void *known)
{
    struct own_work work = own_lookup_begin();
    void *found = search_scope(symbol, caller);

    if (!found)
        found = known ? known : search_everywhere(symbol);
    if (found)
        keep_loaded(found);
    own_work_end(work);
    return found;
}

void *framework_symbol(const char *symbol, const void *caller)
{
    return search(symbol, caller, NULL);
}

static void remember(struct forward *forward, const void *caller, void *function)
{
    /* Generated code lies in no object, and gets an entry for its one address. */
    struct object object = {.start = (uintptr_t)caller, .end = (uintptr_t)caller + 1};
    unsigned index = atomic_load(&forward->claimed);

    object_holding(caller, &object);
    do {
        if (index == FORWARD_CALLERS)
            return;
    } while (!atomic_compare_exchange_weak(&forward->claimed, &index, index + 1));

    struct forward_entry *entry = &forward->callers[index];
    entry->start = object.start;
    entry->function = function;
    atomic_store_explicit(&entry->length, object.end - object.start, memory_order_release);
}

void *forward_find(struct forward *forward, const void *caller)
{
    struct forward_entry *first = &forward->callers[0];
    void *known = atomic_load(&first->length) ? first->function : NULL;

    /* With no room for the answer, a search would be repeated on every call. */
    if (known && atomic_load(&forward->claimed) == FORWARD_CALLERS)
        return known;

    void *found = search(forward->symbol, caller, known);
    if (found)
        remember(forward, caller, found);
    return found;
}
