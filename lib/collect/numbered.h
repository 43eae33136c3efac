/* A list of blocks that can be sorted by id, the order in which they compress best. */
#pragma once

#include "collect/block_table.h"

struct numbered_block {
    uint64_t id;
    const struct live_block *live; /* NULL if it has been freed */
};

/* All zeros is an empty list. */
struct numbered_blocks {
    ARRAY(struct numbered_block) list;
};

void numbered_add_all(struct numbered_blocks *blocks, const struct block_table *table);
void numbered_add_marked(struct numbered_blocks *blocks, const struct block_table *table);
void numbered_sort(struct numbered_blocks *blocks);
void numbered_clear(struct numbered_blocks *blocks);
