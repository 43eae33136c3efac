/* The blocks that came and went, in the journal. With millions of them this is nearly all of it, so
 * they go in the order of their ids, and each field has a column that is compressed by itself. */
#pragma once

#include "collect/tracked.h"

enum birth_column {
    BIRTH_GAPS, /* from the id before; 0 for a block that is in BIRTH_UNUSUAL */
    BIRTH_SIZES,
    BIRTH_TIMES,
    BIRTH_UNUSUAL, /* whole blocks: those that differ in more from the one before */
    BIRTH_ADDRESSES,
    BIRTH_STAMPS,
    BIRTH_COLUMNS,
};

/* Each writes a sorted list into columns, which the entry then holds sized. */
void put_deaths(struct buffer *column, const struct numbered_block *blocks, size_t count);
void put_births(struct buffer columns[BIRTH_COLUMNS], const struct numbered_block *blocks,
                size_t count);

/* They update the process's tables, and `places`, in which a death finds its block by id. */
void get_deaths(struct cursor *entry, struct tracked *process, struct map *places);
void get_births(struct cursor *entry, struct tracked *process, struct map *places);
