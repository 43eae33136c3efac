/* A stable sort for millions of items, where qsort() takes seconds. It is inlined, so that the
 * compiler knows an item's size. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/inline.h"
#include "base/memory.h"

#define RADIX_BITS 10
#define RADIX (1 << RADIX_BITS)

/* Sorts an ARRAY by a uint64_t member of its items. The array may be reallocated. */
#define RADIX_SORT(array, member)                                                                  \
    do {                                                                                           \
        struct radix_list list_ = {(char *)(array).items, (array).count, (array).capacity,         \
                                   sizeof(*(array).items),                                         \
                                   offsetof(__typeof__(*(array).items), member)};                  \
        radix_sort(&list_);                                                                        \
        (array).items = (void *)list_.items;                                                       \
        (array).capacity = list_.capacity;                                                         \
    } while (0)

struct radix_list {
    char *items;
    size_t count, capacity;
    size_t item_size, key_offset;
};

ALWAYS_INLINE uint64_t radix_key(const struct radix_list *list, size_t index)
{
    uint64_t key;

    memcpy(&key, list->items + index * list->item_size + list->key_offset, sizeof(key));
    return key;
}

ALWAYS_INLINE void radix_pass(const struct radix_list *list, char *sorted, uint64_t least,
                              unsigned shift)
{
    size_t places[RADIX + 1] = {0}, size = list->item_size;

    for (size_t i = 0; i < list->count; i++)
        places[((radix_key(list, i) - least) >> shift) % RADIX + 1]++;
    for (size_t digit = 1; digit < RADIX; digit++)
        places[digit] += places[digit - 1];
    for (size_t i = 0; i < list->count; i++) {
        size_t place = places[((radix_key(list, i) - least) >> shift) % RADIX]++;

        memcpy(sorted + place * size, list->items + i * size, size);
    }
}

ALWAYS_INLINE void radix_sort(struct radix_list *list)
{
    uint64_t least = UINT64_MAX, most = 0;
    bool is_sorted = true;

    for (size_t i = 0; i < list->count; i++) {
        uint64_t key = radix_key(list, i);

        is_sorted &= key >= most;
        least = key < least ? key : least;
        most = key > most ? key : most;
    }
    if (is_sorted)
        return;

    char *spare = must_realloc(NULL, list->count, list->item_size);
    for (unsigned shift = 0; shift < 64 && (most - least) >> shift; shift += RADIX_BITS) {
        char *unsorted = list->items;

        radix_pass(list, spare, least, shift);
        list->items = spare;
        spare = unsorted;
    }
    list->capacity = list->count;
    free(spare);
}
