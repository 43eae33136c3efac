/* Who keeps a pool from giving its slack back: each segment's free bytes, put down to the blocks
 * that lie in it. It is measured when the pool fails, and as its device fills with slack. */
#pragma once

#include "analysis/core/observer.h"

/* Less than this is no trouble on any device. */
#define LEAST_WASTED_BYTES (UINT64_C(256) << 20)

/* All zeros is a new one. */
struct segment_holders {
    struct map bytes_by_stack;
    uint64_t device_bytes; /* when they were taken */
    uint64_t failures;
    size_t device_space; /* once it is known; never HOST_SPACE */
};

/* Takes an allocation or a failure in the pool. */
void segment_holders_update(struct segment_holders *holders, const struct process_context *context,
                            const struct event *event);

struct site segment_holders_site(const struct segment_holders *holders,
                                 const struct process_context *context);
void segment_holders_clear(struct segment_holders *holders);
