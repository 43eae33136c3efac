#pragma once

#include <stddef.h>
#include <stdint.h>

/* Sorts the values. Of an even count it is the mean of the middle two, and of none 0. */
uint64_t median_of(uint64_t *values, size_t count);

/* What would be values[rank] if they were sorted, in linear time. Overwrites them. */
uint64_t value_of_rank(uint64_t *values, size_t count, size_t rank);

/* The least of the sorted values that so many percent of them do not exceed. There must be one. */
uint64_t sorted_percentile(const uint64_t *values, size_t count, unsigned percent);
