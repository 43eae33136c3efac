#include "definition.h"

#include <stdatomic.h>
#include <stdint.h>

#include "../loader/watch.h"
#include "../loader/wrappers.h"
#include "record/stacks/hash.h"

#define CACHE_BITS 10
#define CACHE_PROBES 8

/* A sequence lock: `sequence` is odd while a thread writes, and a reader that sees it change treats
 * the entry as a miss. Every access is sequentially consistent. */
struct cached {
    _Atomic uint64_t sequence, generation;
    const void *_Atomic name, *_Atomic sibling;
    void *_Atomic definition;
};

static struct cached cache[1 << CACHE_BITS];

/* Only the library that is being called, and its driver, are searched. Another thread may be
 * unloading any other library. */
static void *search(const char *name, const void *sibling)
{
    struct object object;
    void *found = object_holding(sibling, &object) ? real_function(&object, name) : NULL;

    /* If memtrace was not preloaded, it is not told when libraries are loaded, so the table may be
     * out of date. */
    if (!found && is_behind_libc() && !object_named("libcuda.so", &object))
        notice_objects();
    if (!found && object_named("libcuda.so", &object))
        found = real_function(&object, name);
    return found;
}

static bool cache_read(struct cached *entry, const char *name, const void *sibling, uint64_t now,
                       void **definition)
{
    uint64_t sequence = entry->sequence;
    bool matches = entry->name == name && entry->sibling == sibling && entry->generation == now;

    *definition = entry->definition;
    return matches && sequence % 2 == 0 && entry->sequence == sequence;
}

static void cache_write(struct cached *entry, const char *name, const void *sibling, uint64_t now,
                        void *definition)
{
    uint64_t sequence = entry->sequence;

    if (sequence % 2 || !atomic_compare_exchange_strong(&entry->sequence, &sequence, sequence + 1))
        return;
    entry->name = name;
    entry->sibling = sibling;
    entry->generation = now;
    entry->definition = definition;
    entry->sequence = sequence + 2;
}

/* A cache entry is valid until any object is loaded or unloaded, because that object may be the
 * driver. */
void *definition_for(const char *name, const void *sibling)
{
    uint64_t now = objects_generation();
    size_t home = hash_slot((uintptr_t)name + (uintptr_t)sibling, CACHE_BITS);
    struct cached *entry;
    void *definition;

    for (size_t probe = 0; probe < CACHE_PROBES; probe++) {
        entry = &cache[(home + probe) % (1 << CACHE_BITS)];
        if (cache_read(entry, name, sibling, now, &definition))
            return definition;
        if (entry->generation != now)
            break;
    }
    definition = search(name, sibling);
    cache_write(entry, name, sibling, now, definition);
    return definition;
}
