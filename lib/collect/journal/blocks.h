/* How the journal stores allocations (births) and frees (deaths). With millions of blocks these are
 * nearly all of it, so they are sorted by id, and each field has its own column, which is
 * compressed separately. */
#pragma once

#include "collect/tracked.h"

enum birth_column {
    BIRTH_GAPS, /* the difference from the previous id, or 0 for BIRTH_UNUSUAL */
    BIRTH_SIZES,
    BIRTH_TIMES,
    BIRTH_UNUSUAL, /* whole blocks that also differ from the previous one in other fields */
    BIRTH_ADDRESSES,
    BIRTH_STAMPS,
    BIRTH_COLUMNS,
};

/* Each writes a sorted list into columns. The caller adds each column to the entry with
 * put_sized(). */
void put_deaths(struct buffer *column, const struct numbered_block *blocks, size_t count);
void put_births(struct buffer columns[BIRTH_COLUMNS], const struct numbered_block *blocks,
                size_t count);

/* These update the process's tables. `places` maps ids to blocks, so that a death can find its
 * block. */
void get_deaths(struct cursor *entry, struct tracked *process, struct map *places);
void get_births(struct cursor *entry, struct tracked *process, struct map *places);
