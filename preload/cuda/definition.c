#include "definition.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

#include "../dlclose.h"
#include "../frameworks/objects.h"
#include "../next.h"
#include "../own_work.h"
#include "record/record.h"
#include "record/stacks/hash.h"

#define CACHE_BITS 10
#define CACHE_PROBES 8

/* A sequence lock: `sequence` is odd while one thread writes, and a reader that sees it change
 * takes the entry for a miss. Every access is sequentially consistent. */
struct cached {
    _Atomic uint64_t sequence, generation, loads;
    const void *_Atomic name, *_Atomic caller;
    void *_Atomic definition;
};

struct answer {
    void *definition;
    uint64_t loads; /* if there is none: how many objects had ever been loaded */
};

static struct cached cache[1 << CACHE_BITS];

static const struct link_map *object_at(const void *address)
{
    Dl_info place;
    void *object;
    return dladdr1(address, &place, &object, RTLD_DL_LINKMAP) ? object : NULL;
}

bool is_loaded_before_us(const void *address)
{
    const struct link_map *object = object_at(address);

    for (const struct link_map *earlier = object_at(cache)->l_prev; earlier;
         earlier = earlier->l_prev) {
        if (earlier == object)
            return true;
    }
    return false;
}

/* Searches the object that holds `address`, and its dependencies. */
static void *search_object(const char *name, const void *address)
{
    const struct link_map *object = object_at(address);
    if (!object || !object->l_name[0])
        return NULL;

    void *found = symbol_in_scope_of(object->l_name, name);
    return found && !is_loaded_before_us(found) ? found : NULL;
}

/* dlopen inside dl_iterate_phdr would take the loader's two locks in the wrong order. */
static void *search_all_objects(const char *name)
{
    struct object object;
    void *found = NULL;

    for (size_t index = 0; !found && object_numbered(index, &object); index++)
        found = search_object(name, object.dynamic);
    return found;
}

static bool is_in_cudart(const void *function)
{
    const struct link_map *object = function ? object_at(function) : NULL;
    return object && !strncmp(basename(object->l_name), "libcudart", strlen("libcudart"));
}

static void *search_scope(const char *name, const void *caller)
{
    void *global = next_symbol(name);
    if (global && !is_in_cudart(global))
        return global;

    /* cudart's symbols carry its soname as their version. So a caller that brought a runtime of
     * its own never binds to another, although that one is global. */
    void *own = search_object(name, caller);
    return !global || is_in_cudart(own) ? own : global;
}

static void *search(const char *name, const void *caller, bool anywhere)
{
    struct own_work work = own_lookup_begin();
    void *found = search_scope(name, caller);

    if (!found && anywhere)
        found = search_all_objects(name);
    own_work_end(work);
    return found;
}

void *definition_in_scope(const char *name, const void *caller)
{
    return search(name, caller, false);
}

static int read_loads(struct dl_phdr_info *object, size_t size, void *loads)
{
    (void)size;
    *(uint64_t *)loads = object->dlpi_adds;
    return true;
}

static uint64_t count_loads(void)
{
    uint64_t loads = 0;

    dl_iterate_phdr(read_loads, &loads);
    return loads;
}

static bool cache_read(struct cached *entry, const char *name, const void *caller, uint64_t now,
                       struct answer *answer)
{
    uint64_t sequence = entry->sequence;
    bool matches = entry->name == name && entry->caller == caller && entry->generation == now;

    *answer = (struct answer){entry->definition, entry->loads};
    return matches && sequence % 2 == 0 && entry->sequence == sequence;
}

static void cache_write(struct cached *entry, const char *name, const void *caller, uint64_t now,
                        struct answer answer)
{
    uint64_t sequence = entry->sequence;

    if (sequence % 2 || !atomic_compare_exchange_strong(&entry->sequence, &sequence, sequence + 1))
        return;
    entry->name = name;
    entry->caller = caller;
    entry->generation = now;
    entry->definition = answer.definition;
    entry->loads = answer.loads;
    entry->sequence = sequence + 2;
}

void *definition_for(const char *name, const void *caller)
{
    /* An entry holds until the next dlclose, which may unload its caller or its definition. */
    uint64_t now = closed_libraries + 1;
    size_t home = hash_slot((uintptr_t)name + (uintptr_t)caller, CACHE_BITS);
    struct cached *entry;
    struct answer answer;

    for (size_t probe = 0; probe < CACHE_PROBES; probe++) {
        entry = &cache[(home + probe) % (1 << CACHE_BITS)];
        bool is_known = cache_read(entry, name, caller, now, &answer);
        if (is_known && (answer.definition || answer.loads == count_loads()))
            return answer.definition;
        if (is_known || entry->generation != now)
            break;
    }

    /* Only a miss needs the lock on the list of objects, which a forked child may find taken. It
     * holds until the next object is loaded, since that may be the driver. */
    answer = (struct answer){.definition = search(name, caller, false)};
    if (!answer.definition) {
        answer.loads = count_loads();
        answer.definition = search(name, caller, true);
    }
    cache_write(entry, name, caller, now, answer);
    return answer.definition;
}
