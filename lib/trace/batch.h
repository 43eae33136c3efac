/* Nearly all events make or free a small host block that has no stack. Such plain events can be
 * read, and analysed, many at a time. */
#pragma once

#include "base/inline.h"
#include "trace/format.h"
#include "trace/ledger.h"

#define SMALL_BLOCK 4096 /* a host block under this size has a stack only if it is sampled */
#define MOST_IN_BATCH 128

static inline bool is_small_host_block(const struct block *block)
{
    return block->space == HOST_SPACE && block->size < SMALL_BLOCK;
}

static inline bool is_small_stackless(const struct block *block)
{
    return is_small_host_block(block) && !block->origin.stack;
}

/* Plain events in a row, of one thread. Valid until the reader gives anything else. */
struct batch {
    size_t count;
    uint64_t block_before; /* the id of the newest block before them */
    const uint8_t *ops;
    const uint64_t *times_us;
    uint32_t sizes[MOST_IN_BATCH];
    struct block freed[MOST_IN_BATCH]; /* of the frees, unless the reader skims */
};

static inline bool batch_frees(const struct batch *batch, size_t index)
{
    return batch->ops[index] == OP_FREE;
}
