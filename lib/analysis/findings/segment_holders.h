/* Finds the blocks that keep a pool from releasing its cached memory. A pool can release a segment
 * only when it is empty, so each segment's free bytes are charged to the stacks of the blocks that
 * remain in it. This is measured when an allocation fails, and whenever the pool has grown far
 * beyond what it uses. */
#pragma once

#include "analysis/core/observer.h"

/* Less cached memory than this is no trouble on any GPU. */
#define LEAST_WASTED_BYTES (UINT64_C(256) << 20)

/* All zeros is a valid initial value. */
struct segment_holders {
    struct map bytes_by_stack;
    uint64_t device_bytes; /* the GPU's bytes in use at the last measurement */
    uint64_t failures;
    size_t device_space; /* the index of the pool's GPU, or 0 until that is known */
};

/* Call it for each allocation and each failure in the pool. */
void segment_holders_update(struct segment_holders *holders, const struct process_context *context,
                            const struct event *event);

struct site segment_holders_site(const struct segment_holders *holders,
                                 const struct process_context *context);
void segment_holders_clear(struct segment_holders *holders);
