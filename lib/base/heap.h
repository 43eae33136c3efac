/* A binary min-heap, for merging sorted sequences. A zeroed struct is an empty one. */
#pragma once

#include <stdint.h>

#include "base/memory.h"

struct heap_entry {
    uint64_t key;
    void *item;
};

struct heap {
    ARRAY(struct heap_entry) entries;
};

void heap_push(struct heap *heap, uint64_t key, void *item);
void heap_pop(struct heap *heap);

/* Changes the key of the smallest entry, and restores the heap's order. */
void heap_rekey(struct heap *heap, uint64_t key);

/* Returns the second smallest key, or UINT64_MAX. A merge can keep taking from the smallest entry's
 * sequence until it passes this key. */
static inline uint64_t heap_second_key(const struct heap *heap)
{
    uint64_t key = UINT64_MAX;

    for (size_t child = 1; child <= 2 && child < heap->entries.count; child++) {
        if (heap->entries.items[child].key < key)
            key = heap->entries.items[child].key;
    }
    return key;
}
