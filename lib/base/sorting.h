/* Rising order of numbers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* For qsort()'s comparators. Swap the arguments for falling order. */
static inline int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

/* With no values, the array may be NULL. */
void sort_u64(uint64_t *values, size_t count);
void sort_u32(uint32_t *values, size_t count);

/* How many of the sorted values are less than `limit`. */
size_t count_below(const uint64_t *sorted, size_t count, uint64_t limit);
