#pragma once

#include <stddef.h>
#include <stdint.h>

/* Sorts the values and returns their median. That is the mean of the middle two if the count is
 * even, and 0 if there are none. */
uint64_t median_of(uint64_t *values, size_t count);

/* Returns what values[rank] would be after sorting, in linear time. It overwrites the values. */
uint64_t value_of_rank(uint64_t *values, size_t count, size_t rank);

/* Returns the smallest of the sorted values that at least `percent` percent of them do not exceed.
 * `count` must not be 0. */
uint64_t sorted_percentile(const uint64_t *values, size_t count, unsigned percent);
