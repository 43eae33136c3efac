/* One copy of each string. Millions of steps share a few kinds, and processes share arguments. */
#pragma once

#include "base/map.h"
#include "base/memory.h"

/* All zeros is an empty table. */
struct names {
    ARRAY(char *) texts;
    struct map by_hash;
};

/* The text's index in `texts`. Indices count from 0, in order of first use. */
uint32_t names_index(struct names *names, const char *text);

/* The table's copy, which lives as long as the table. */
const char *names_copy(struct names *names, const char *text);

void names_clear(struct names *names);
