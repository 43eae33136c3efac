/* Detection looks for an event that comes once in each step. A sign is a hash of what such events
 * could have in common; an event has several, since stacks may be missing and sizes may vary. */
#pragma once

#include "steps/plan.h"

#define MOST_SIGNATURES 4 /* of one event */

enum signature_trait {
    SIGNATURE_WEAK = 2,       /* it rests on nothing but a number of frees in a row */
    SIGNATURE_LOOKS_BACK = 4, /* it is an allocation's, and rests on the events before that too */
};

/* Where a lane stands. All zeros is its start. */
struct event_group_state {
    uint64_t events, bytes;
    uint64_t last_kind; /* of the latest allocation */
    uint64_t frees;     /* since then */
    uint64_t run;       /* allocations in a row, up to that one */
};

/* Never 0, and without traits. */
static inline uint64_t signature_of(uint64_t a, uint64_t b)
{
    uint64_t hash = (a * UINT64_C(0x9E3779B97F4A7C15) ^ b) * UINT64_C(0xD6E8FEB86659FD93);

    return ((hash ^ hash >> 32) | 1) & ~(uint64_t)(SIGNATURE_WEAK | SIGNATURE_LOOKS_BACK);
}

/* A small host block may have a stack one time, and none the next. */
static inline uint32_t sure_stack(const struct block *block)
{
    return is_small_host_block(block) ? 0 : block->origin.stack;
}

/* What detection sees of an event. */
struct event_group_event {
    uint64_t time_us, freed_size, made_size;
    uint32_t stack; /* the sure one of the block that is made */
    bool makes;
};

static inline struct event_group_event event_group_event_of(const struct event *event)
{
    bool makes = event->kind != EVENT_FREE;

    return (struct event_group_event){
        .time_us = event->time_us,
        .freed_size = event->kind != EVENT_ALLOC ? event->freed.size : 0,
        .made_size = makes ? event->made.size : 0,
        .stack = makes ? sure_stack(&event->made) : 0,
        .makes = makes,
    };
}

static inline struct event_group_event plain_free(const struct batch *batch, size_t index)
{
    return (struct event_group_event){batch->times_us[index], .freed_size = batch->sizes[index]};
}

static inline struct event_group_event plain_make(const struct batch *batch, size_t index)
{
    return (struct event_group_event){batch->times_us[index], .made_size = batch->sizes[index],
                                      .makes = true};
}

static inline struct event_group_event plain_event(const struct batch *batch, size_t index)
{
    return batch_frees(batch, index) ? plain_free(batch, index) : plain_make(batch, index);
}

/* Moves the lane past one of its events, and passes each sign of that to `see`. Inlined, it leaves
 * no loop over the signs and no call. */
ALWAYS_INLINE void event_group_advance(struct event_group_state *event_group,
                                       struct event_group_event event,
                                       void (*see)(void *, uint64_t signature), void *viewer)
{
    event_group->events++;
    if (!event.makes) {
        if (event_group->frees++)
            return;

        uint64_t signature = signature_of(event_group->last_kind, ~event.freed_size);
        see(viewer, signature);
        if (event_group->run > 2)
            see(viewer, signature_of(signature, event_group->run));
        return;
    }

    uint64_t kind = signature_of(1, event.made_size);
    event_group->bytes += event.made_size;
    see(viewer, kind);
    if (event.stack) {
        kind = signature_of(2, event.stack);
        see(viewer, kind);
    }
    see(viewer,
        signature_of(event_group->last_kind + event_group->frees, kind) | SIGNATURE_LOOKS_BACK);
    if (event_group->frees > 1)
        see(viewer, signature_of(3, event_group->frees) | SIGNATURE_LOOKS_BACK | SIGNATURE_WEAK);
    event_group->last_kind = kind;
    event_group->run = event_group->frees ? 1 : event_group->run + 1;
    event_group->frees = 0;
}
