/* Arithmetic on sizes that never goes below zero. */
#pragma once

#include <stdint.h>

#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

static inline uint64_t least_of(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t most_of(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t excess_of(uint64_t amount, uint64_t over)
{
    return amount > over ? amount - over : 0;
}

static inline uint64_t distance_of(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

static inline void raise_to(uint64_t *highest, uint64_t amount)
{
    *highest = most_of(*highest, amount);
}

/* Takes as much of `wanted` as there is, and returns that. */
static inline uint64_t take_from(uint64_t *amount, uint64_t wanted)
{
    uint64_t taken = least_of(*amount, wanted);

    *amount -= taken;
    return taken;
}
