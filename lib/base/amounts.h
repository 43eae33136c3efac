/* Arithmetic on unsigned sizes, without wrapping below zero. */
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

/* Returns how far `amount` is above `over`, or 0 if it is not above it. */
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

/* Subtracts `wanted` from *amount, or all of *amount if that is less. Returns what it
 * subtracted. */
static inline uint64_t take_from(uint64_t *amount, uint64_t wanted)
{
    uint64_t taken = least_of(*amount, wanted);

    *amount -= taken;
    return taken;
}
