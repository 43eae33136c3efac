/* Detection looks for an event that comes once in each step. A sign is a hash of what such events
 * could have in common; an event has several, since stacks may be missing and sizes may vary. */
#pragma once

#include "steps/plan.h"

#define MOST_SIGNS 4 /* of one event */

enum sign_trait {
    SIGN_WEAK = 2,       /* it rests on nothing but a number of frees in a row */
    SIGN_LOOKS_BACK = 4, /* it is an allocation's, and rests on the events before that too */
};

/* Where a lane stands. All zeros is its start. */
struct lane_state {
    uint64_t events, bytes;
    uint64_t last_kind; /* of the latest allocation */
    uint64_t frees;     /* since then */
    uint64_t run;       /* allocations in a row, up to that one */
};

/* Never 0, and without traits. */
static inline uint64_t sign_of(uint64_t a, uint64_t b)
{
    uint64_t hash = (a * UINT64_C(0x9E3779B97F4A7C15) ^ b) * UINT64_C(0xD6E8FEB86659FD93);

    return ((hash ^ hash >> 32) | 1) & ~(uint64_t)(SIGN_WEAK | SIGN_LOOKS_BACK);
}

/* A small host block may have a stack one time, and none the next. */
static inline uint32_t sure_stack(const struct block *block)
{
    return is_small_host_block(block) ? 0 : block->origin.stack;
}

/* What detection sees of an event. */
struct lane_event {
    uint64_t time_us, freed_size, made_size;
    uint32_t stack; /* the sure one of the block that is made */
    bool makes;
};

static inline struct lane_event lane_event_of(const struct event *event)
{
    bool makes = event->kind != EVENT_FREE;

    return (struct lane_event){
        .time_us = event->time_us,
        .freed_size = event->kind != EVENT_ALLOC ? event->freed.size : 0,
        .made_size = makes ? event->made.size : 0,
        .stack = makes ? sure_stack(&event->made) : 0,
        .makes = makes,
    };
}

static inline struct lane_event plain_free(const struct burst *burst, size_t index)
{
    return (struct lane_event){burst->times_us[index], .freed_size = burst->sizes[index]};
}

static inline struct lane_event plain_make(const struct burst *burst, size_t index)
{
    return (struct lane_event){burst->times_us[index], .made_size = burst->sizes[index],
                               .makes = true};
}

static inline struct lane_event plain_event(const struct burst *burst, size_t index)
{
    return burst_frees(burst, index) ? plain_free(burst, index) : plain_make(burst, index);
}

/* Moves the lane past one of its events, and passes each sign of that to `see`. Inlined, it leaves
 * no loop over the signs and no call. */
ALWAYS_INLINE void lane_advance(struct lane_state *lane, struct lane_event event,
                                void (*see)(void *, uint64_t sign), void *viewer)
{
    lane->events++;
    if (!event.makes) {
        if (lane->frees++)
            return;

        uint64_t sign = sign_of(lane->last_kind, ~event.freed_size);
        see(viewer, sign);
        if (lane->run > 2)
            see(viewer, sign_of(sign, lane->run));
        return;
    }

    uint64_t kind = sign_of(1, event.made_size);
    lane->bytes += event.made_size;
    see(viewer, kind);
    if (event.stack) {
        kind = sign_of(2, event.stack);
        see(viewer, kind);
    }
    see(viewer, sign_of(lane->last_kind + lane->frees, kind) | SIGN_LOOKS_BACK);
    if (lane->frees > 1)
        see(viewer, sign_of(3, lane->frees) | SIGN_LOOKS_BACK | SIGN_WEAK);
    lane->last_kind = kind;
    lane->run = lane->frees ? 1 : lane->run + 1;
    lane->frees = 0;
}
