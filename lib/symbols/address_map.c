#include "symbols/address_map.h"

#include <stdlib.h>

#include "base/radix_sort.h"
#include "base/sorting.h"

/* Ranges can be nested, so a search also tries this many that start before the nearest one. */
#define MOST_NESTED 8

void address_map_add(struct address_map *ranges, uint64_t start, uint64_t end, uint64_t value)
{
    if (start > 1 && start < end)
        ARRAY_PUSH(ranges->list, (struct code_range){start, end, value});
}

static int by_value(const void *left, const void *right)
{
    const struct code_range *a = left, *b = right;

    return compare_numbers(a->value, b->value);
}

void address_map_sort(struct address_map *ranges)
{
    RADIX_SORT(ranges->list, start); /* a framework can have a million functions */

    struct code_range *items = ranges->list.items;
    for (size_t first = 0, end = 1; first < ranges->list.count; first = end++) {
        while (end < ranges->list.count && items[end].start == items[first].start)
            end++;
        if (end - first > 1)
            qsort(items + first, end - first, sizeof(*items), by_value);
    }
}

const struct code_range *address_map_find(const struct address_map *ranges, uint64_t address)
{
    size_t low = 0, high = ranges->list.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges->list.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t back = 1; back <= low && back <= MOST_NESTED; back++) {
        if (address < ranges->list.items[low - back].end)
            return &ranges->list.items[low - back];
    }
    return NULL;
}
