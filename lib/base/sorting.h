/* Sorts and searches arrays in ascending order. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* For use in qsort() comparators. Swap the arguments for descending order. */
static inline int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

/* The same for strings. Either may be NULL, which comes last. */
int compare_texts(const char *a, const char *b);

/* The array may be NULL if `count` is 0. */
void sort_u64(uint64_t *values, size_t count);
void sort_u32(uint32_t *values, size_t count);

/* Returns how many of the sorted values are less than `limit`. */
size_t count_below(const uint64_t *sorted, size_t count, uint64_t limit);
