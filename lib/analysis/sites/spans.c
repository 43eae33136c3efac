#include "analysis/sites/spans.h"

#include <stdlib.h>

#include "base/sorting.h"

#define DIGIT_BITS 10
#define MOST_NESTED 8 /* spans that are tried below the nearest, which may lie within another */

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

static size_t digit_of(const struct span *span, unsigned shift)
{
    return span->start >> shift & ((1 << DIGIT_BITS) - 1);
}

static void sort_by_digit(struct span *sorted, const struct span *spans, size_t count,
                          unsigned shift)
{
    size_t places[(1 << DIGIT_BITS) + 1] = {0};

    for (size_t i = 0; i < count; i++)
        places[digit_of(&spans[i], shift) + 1]++;
    for (size_t digit = 1; digit < COUNT_OF(places); digit++)
        places[digit] += places[digit - 1];
    for (size_t i = 0; i < count; i++)
        sorted[places[digit_of(&spans[i], shift)]++] = spans[i];
}

/* A radix sort. A framework has a million functions, and qsort() took a tenth of its report. */
static void sort_by_start(struct spans *spans)
{
    struct span *spare = must_calloc(spans->list.count, sizeof(*spare));
    uint64_t differing = 0;

    for (size_t i = 0; i < spans->list.count; i++)
        differing |= spans->list.items[i].start ^ spans->list.items[0].start;
    for (unsigned shift = 0; shift < 64 && differing >> shift; shift += DIGIT_BITS) {
        struct span *unsorted = spans->list.items;

        sort_by_digit(spare, unsorted, spans->list.count, shift);
        spans->list.items = spare;
        spans->list.capacity = spans->list.count;
        spare = unsorted;
    }
    free(spare);
}

void spans_sort(struct spans *spans)
{
    sort_by_start(spans);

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
