/* Nearly all events allocate or free a small host block that has no stack. Such small events can be
 * read and analysed in batches, which is much faster than one by one. */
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

/* Consecutive small events of one thread. It is valid until the next call to the reader. */
struct batch {
    size_t count;
    uint64_t block_before; /* the id of the newest block before the batch */
    const uint8_t *ops;
    const uint64_t *times_us;
    uint32_t sizes[MOST_IN_BATCH];
    struct block freed[MOST_IN_BATCH]; /* set at the index of each free, unless the reader skims */
};

static inline bool batch_frees(const struct batch *batch, size_t index)
{
    return batch->ops[index] == OP_FREE;
}
