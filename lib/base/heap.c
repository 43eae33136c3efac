#include "base/heap.h"

void heap_push(struct heap *heap, uint64_t key, void *item)
{
    struct heap_entry entry = {key, item};
    size_t hole = heap->entries.count;

    ARRAY_PUSH(heap->entries, entry);
    for (; hole && heap->entries.items[(hole - 1) / 2].key > key; hole = (hole - 1) / 2)
        heap->entries.items[hole] = heap->entries.items[(hole - 1) / 2];
    heap->entries.items[hole] = entry;
}

void heap_rekey(struct heap *heap, uint64_t key)
{
    struct heap_entry *entries = heap->entries.items;
    struct heap_entry entry = {key, entries[0].item};
    size_t hole = 0;

    for (size_t child = 1; child < heap->entries.count; child = 2 * hole + 1) {
        if (child + 1 < heap->entries.count && entries[child + 1].key < entries[child].key)
            child++;
        if (entries[child].key >= key)
            break;
        entries[hole] = entries[child];
        hole = child;
    }
    entries[hole] = entry;
}

void heap_pop(struct heap *heap)
{
    struct heap_entry last = heap->entries.items[--heap->entries.count];

    heap->entries.items[0] = last;
    heap_rekey(heap, last.key);
}
