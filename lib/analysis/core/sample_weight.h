/* Only a random sample of small host blocks get a stack, so each of those stands for several
 * others. */
#pragma once

#include <math.h>

#include "trace/ledger.h"
#include "trace/stacks.h"

/* Returns how many blocks of its size a block with this stack stands for. That is 1 unless it was
 * sampled, and otherwise the inverse of its chance of being picked. */
static inline double sample_weight(const struct stack_table *stacks, uint32_t stack, uint64_t size)
{
    const struct stack_node *node = stack_node(stacks, stack);

    if (!node || node->frame.kind != FRAME_SAMPLED || !node->frame.number)
        return 1;
    return -1 / expm1(-(double)(size ? size : 1) / (double)node->frame.number);
}

static inline uint64_t weighted_size(const struct stack_table *stacks, const struct block *block)
{
    double weight = sample_weight(stacks, block->origin.stack, block->size);

    return weight > 1 ? (uint64_t)fmin(weight * (double)block->size, 0x1p62) : block->size;
}
