/* One copy of each string. Millions of steps share a few kinds, and processes share arguments. */
#pragma once

#include "base/map.h"
#include "base/memory.h"

/* All zeros is an empty table. */
struct names {
    ARRAY(char *) texts;
    struct map by_hash;
};

#define NO_NAME UINT32_MAX

/* FNV-1a, made odd because a map's keys are never 0. */
uint64_t hash_bytes(const void *bytes, size_t size);

/* The text's index, or NO_NAME if the table lacks it. */
uint32_t names_find(const struct names *names, const char *text);

/* The text's index in `texts`. Indices count from 0, in order of first use. */
uint32_t names_index(struct names *names, const char *text);

/* The table's copy, which lives as long as the table. */
const char *names_copy(struct names *names, const char *text);

void names_clear(struct names *names);
