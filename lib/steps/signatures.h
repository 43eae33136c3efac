/* Step detection looks for an event that comes once in each step. A signature is a hash of what
 * such events could have in common. Each event has several, because stacks may be missing and sizes
 * may vary from step to step. */
#pragma once

#include "steps/plan.h"

#define MOST_SIGNATURES 4 /* of one event */

enum signature_trait {
    SIGNATURE_WEAK = 2,       /* it depends only on a number of frees in a row */
    SIGNATURE_LOOKS_BACK = 4, /* it is an allocation's, and depends on the events before it */
};

/* What the signatures of a group's next event depend on. It starts as all zeros. */
struct signature_state {
    uint64_t events, bytes;
    uint64_t last_kind; /* a hash of the latest allocation's stack, or else of its size */
    uint64_t frees;     /* since that allocation */
    uint64_t run;       /* allocations in a row, up to that one */
};

/* The result is never 0, and has no bit of enum signature_trait set. */
static inline uint64_t signature_of(uint64_t a, uint64_t b)
{
    uint64_t hash = (a * UINT64_C(0x9E3779B97F4A7C15) ^ b) * UINT64_C(0xD6E8FEB86659FD93);

    return ((hash ^ hash >> 32) | 1) & ~(uint64_t)(SIGNATURE_WEAK | SIGNATURE_LOOKS_BACK);
}

/* The block's stack, or 0 for a small host block. Those get a stack only when they happen to be
 * sampled, so theirs would differ between steps. */
static inline uint32_t stable_stack(const struct block *block)
{
    return is_small_host_block(block) ? 0 : block->origin.stack;
}

/* What detection sees of an event. */
struct group_event {
    uint64_t time_us, freed_size, made_size;
    uint32_t stack; /* the stable_stack() of the new block */
    bool makes;
};

static inline struct group_event group_event_of(const struct event *event)
{
    bool makes = event->kind != EVENT_FREE;

    return (struct group_event){
        .time_us = event->time_us,
        .freed_size = event->kind != EVENT_ALLOC ? event->freed.size : 0,
        .made_size = makes ? event->made.size : 0,
        .stack = makes ? stable_stack(&event->made) : 0,
        .makes = makes,
    };
}

static inline struct group_event batch_free_event(const struct batch *batch, size_t index)
{
    return (struct group_event){batch->times_us[index], .freed_size = batch->sizes[index]};
}

static inline struct group_event batch_alloc_event(const struct batch *batch, size_t index)
{
    return (struct group_event){batch->times_us[index], .made_size = batch->sizes[index],
                                .makes = true};
}

static inline struct group_event batch_event(const struct batch *batch, size_t index)
{
    return batch_frees(batch, index) ? batch_free_event(batch, index)
                                     : batch_alloc_event(batch, index);
}

/* Updates the state for one event, and passes each of the event's signatures to `take`. Once
 * inlined, this leaves neither a loop over the signatures nor a call. */
ALWAYS_INLINE void for_each_signature(struct signature_state *state, struct group_event event,
                                      void (*take)(void *, uint64_t signature), void *context)
{
    state->events++;
    if (!event.makes) {
        if (state->frees++)
            return;

        uint64_t signature = signature_of(state->last_kind, ~event.freed_size);
        take(context, signature);
        if (state->run > 2)
            take(context, signature_of(signature, state->run));
        return;
    }

    uint64_t kind = signature_of(1, event.made_size);
    state->bytes += event.made_size;
    take(context, kind);
    if (event.stack) {
        kind = signature_of(2, event.stack);
        take(context, kind);
    }
    take(context, signature_of(state->last_kind + state->frees, kind) | SIGNATURE_LOOKS_BACK);
    if (state->frees > 1)
        take(context, signature_of(3, state->frees) | SIGNATURE_LOOKS_BACK | SIGNATURE_WEAK);
    state->last_kind = kind;
    state->run = state->frees ? 1 : state->run + 1;
    state->frees = 0;
}
