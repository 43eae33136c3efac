#include "base/sorting.h"

#include <stdlib.h>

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
