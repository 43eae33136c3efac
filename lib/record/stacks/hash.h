#pragma once

#include <stddef.h>
#include <stdint.h>

static inline uint64_t hash_mix(uint64_t a, uint64_t b)
{
    unsigned __int128 product = (unsigned __int128)a * b;

    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Extends the hash of a sequence by one word. */
static inline uint64_t hash_next(uint64_t hash, uint64_t word)
{
    return hash_mix(hash ^ word ^ 0x243F6A8885A308D3, 0x9E3779B97F4A7C15);
}

/* A key's place in a table of 2^bits. */
static inline size_t hash_slot(uint64_t key, unsigned bits)
{
    return key * 0x9E3779B97F4A7C15 >> (64 - bits);
}
