/* A small host block that was picked for a stack stands for those that were passed over. */
#pragma once

#include <math.h>

#include "trace/ledger.h"
#include "trace/stacks.h"

/* How many blocks like it one block with this stack stands for: 1, unless it is a sample. */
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
