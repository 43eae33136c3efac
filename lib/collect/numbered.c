#include "collect/numbered.h"

#include <stdlib.h>

#include "base/radix_sort.h"

void numbered_add_all(struct numbered_blocks *blocks, const struct block_table *table)
{
    FOR_EACH_BLOCK(live, table)
        ARRAY_PUSH(blocks->list, (struct numbered_block){live->block.id, live});
}

void numbered_add_marked(struct numbered_blocks *blocks, const struct block_table *table)
{
    FOR_EACH_MARKED_BLOCK(live, table)
        ARRAY_PUSH(blocks->list, (struct numbered_block){live->block.id, live});
}

void numbered_sort(struct numbered_blocks *blocks)
{
    RADIX_SORT(blocks->list, id);
}

void numbered_clear(struct numbered_blocks *blocks)
{
    free(blocks->list.items);
    *blocks = (struct numbered_blocks){0};
}
