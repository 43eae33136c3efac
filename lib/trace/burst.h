/* Nearly all events make or free a small host block that has no stack. Such plain events can be
 * read, and analysed, many at a time. */
#pragma once

#include "base/inline.h"
#include "trace/ledger.h"

#define SMALL_BLOCK 4096 /* a host block under this size has a stack only if it is sampled */
#define MOST_IN_BURST 128

static inline bool is_small_host_block(const struct block *block)
{
    return block->space == HOST_SPACE && block->size < SMALL_BLOCK;
}

static inline bool is_plain(const struct block *block)
{
    return is_small_host_block(block) && !block->origin.stack;
}

struct plain_event {
    uint64_t time_us;
    uint32_t size;
    bool is_free;
    struct block freed; /* unless the reader skims */
};

/* Plain events in a row, of one thread. */
struct burst {
    struct plain_event events[MOST_IN_BURST];
    size_t count;
    uint64_t block_before; /* the id of the newest block before them */
};
