#include "base/sorting.h"

#include <stdlib.h>
#include <string.h>

static int by_u64(const void *left, const void *right)
{
    return compare_numbers(*(const uint64_t *)left, *(const uint64_t *)right);
}

void sort_u64(uint64_t *values, size_t count)
{
    if (count)
        qsort(values, count, sizeof(*values), by_u64);
}

static int by_u32(const void *left, const void *right)
{
    return compare_numbers(*(const uint32_t *)left, *(const uint32_t *)right);
}

void sort_u32(uint32_t *values, size_t count)
{
    if (count)
        qsort(values, count, sizeof(*values), by_u32);
}

size_t count_below(const uint64_t *sorted, size_t count, uint64_t limit)
{
    size_t low = 0, high = count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (sorted[middle] < limit)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int compare_texts(const char *a, const char *b)
{
    if (a == b)
        return 0;
    return a && b ? strcmp(a, b) : a ? -1 : 1;
}
