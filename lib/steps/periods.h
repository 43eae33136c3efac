/* Detection's second pass over one lane: measures what happens from each time that an anchor comes
 * to the next. */
#pragma once

#include "steps/candidates.h"
#include "steps/purpose.h"

/* Blocks of this size and more are taken for arrays. */
#define LARGE_BLOCK (128 << 10)

#define FILTER_BITS 4096

/* A run of a lane's events. Levels count from the lane's start, and may be negative after a wrap.
 */
struct period {
    uint64_t begin; /* the lane's events before it */
    uint64_t events, allocations, bytes, large_bytes, duration_us;
    uint64_t in_model; /* allocations of a forward or backward pass */
    uint64_t weights;  /* allocations of code that builds a model */
    uint64_t sizes;    /* equal in turns that make blocks of the same sizes */
    uint64_t stacks;   /* equal in turns that make blocks at the same stacks, however many */
    int64_t begin_level, low, high;
    uint64_t low_at;  /* the lane's events so far, at the last time that it was that low */
    uint64_t fall;    /* the most that the level fell */
    bool has_tensors; /* of a framework */
    uint32_t anchors; /* a bit for each that its first event has */
};

struct periods {
    ARRAY(struct period) list;
};

/* Set `anchors`, and leave the rest zero. */
struct period_log {
    struct anchors anchors;
    struct signature_state state;
    size_t spaces_seen;
    bool is_beside_tensors; /* one of those is a framework's pool */
    int64_t level;
    uint64_t now_us;
    uint64_t filter[FILTER_BITS / 64]; /* a bit for each anchor, to pass over other signs at once */
    struct purposes purposes;
    struct periods pieces; /* from any anchor to the next; the first is what came before all */
};

/* 0 if it is lower. Sizes in a damaged trace can be anything, so this must not overflow. */
static inline uint64_t height_over(int64_t high, int64_t low)
{
    return high > low ? (uint64_t)high - (uint64_t)low : 0;
}

void period_log_event(struct period_log *log, const struct event *event);
void period_log_batch(struct period_log *log, const struct batch *batch);

void period_log_clear(struct period_log *log);

/* The turns of one anchor. The last runs to the lane's end. The caller frees the list. */
struct periods periods_of(const struct period_log *log, size_t anchor);

/* All of the lane as one turn. */
struct period whole_group_period(const struct period_log *log);
