/* A table that keeps one copy of each string. It saves memory, since millions of steps share a few
 * kinds and processes share arguments, and it lets strings be compared by their pointers. */
#pragma once

#include "base/map.h"
#include "base/memory.h"

/* A zeroed struct is an empty table. */
struct names {
    ARRAY(char *) texts;
    struct map by_hash;
};

#define NO_NAME UINT32_MAX

/* FNV-1a, made odd because a map's keys are never 0. */
uint64_t hash_bytes(const void *bytes, size_t size);

/* The same for three numbers. Pass 0 for any that are not needed. */
static inline uint64_t hash_numbers(uint64_t a, uint64_t b, uint64_t c)
{
    const uint64_t words[] = {a, b, c};

    return hash_bytes(words, sizeof(words));
}

/* Returns the string's index, or NO_NAME if the table lacks it. */
uint32_t names_find(const struct names *names, const char *text);

/* Returns the string's index in `texts`, and adds it if it is new. Indices count from 0, in order
 * of first use. */
uint32_t names_index(struct names *names, const char *text);

/* Returns the table's copy of the string, which lives as long as the table does. */
const char *names_copy(struct names *names, const char *text);

void names_clear(struct names *names);
