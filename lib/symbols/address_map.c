#include "symbols/address_map.h"

#include <stdlib.h>

#include "base/radix_sort.h"
#include "base/sorting.h"

/* Ranges can be nested, so a search also tries this many that start before the nearest one. */
#define MOST_NESTED 8

void spans_add(struct spans *spans, uint64_t start, uint64_t end, uint64_t value)
{
    if (start > 1 && start < end)
        ARRAY_PUSH(spans->list, (struct span){start, end, value});
}

static int by_value(const void *left, const void *right)
{
    const struct span *a = left, *b = right;

    return compare_numbers(a->value, b->value);
}

void spans_sort(struct spans *spans)
{
    RADIX_SORT(spans->list, start); /* a framework can have a million functions */

    struct span *items = spans->list.items;
    for (size_t first = 0, end = 1; first < spans->list.count; first = end++) {
        while (end < spans->list.count && items[end].start == items[first].start)
            end++;
        if (end - first > 1)
            qsort(items + first, end - first, sizeof(*items), by_value);
    }
}

const struct span *spans_find(const struct spans *spans, uint64_t address)
{
    size_t low = 0, high = spans->list.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (spans->list.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t back = 1; back <= low && back <= MOST_NESTED; back++) {
        if (address < spans->list.items[low - back].end)
            return &spans->list.items[low - back];
    }
    return NULL;
}
