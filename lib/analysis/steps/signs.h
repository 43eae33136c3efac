/* Detection looks for an event that comes once in each step. A sign is a hash of what such events
 * could have in common; an event has several, since stacks may be missing and sizes may vary. */
#pragma once

#include "analysis/steps/plan.h"

#define MOST_SIGNS 4 /* of one event */

/* A smaller host block may have a stack one time, and none the next. */
#define LEAST_SURE_STACK 4096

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

static inline uint32_t sure_stack(const struct block *block)
{
    return block->space != HOST_SPACE || block->size >= LEAST_SURE_STACK ? block->origin.stack : 0;
}

/* Moves the lane past one of its events. Returns how many signs that has. */
static inline size_t lane_advance(struct lane_state *lane, const struct event *event,
                                  uint64_t signs[MOST_SIGNS])
{
    size_t count = 0;

    lane->events++;
    if (event->kind == EVENT_FREE) {
        if (lane->frees++)
            return 0;
        signs[count++] = sign_of(lane->last_kind, ~event->freed.size);
        if (lane->run > 2)
            signs[count++] = sign_of(signs[0], lane->run);
        return count;
    }

    uint32_t stack = sure_stack(&event->made);
    signs[count++] = sign_of(1, event->made.size);
    if (stack)
        signs[count++] = sign_of(2, stack);

    uint64_t kind = signs[count - 1];
    signs[count++] = sign_of(lane->last_kind + lane->frees, kind) | SIGN_LOOKS_BACK;
    if (lane->frees > 1)
        signs[count++] = sign_of(3, lane->frees) | SIGN_LOOKS_BACK | SIGN_WEAK;
    lane->last_kind = kind;
    lane->run = lane->frees ? 1 : lane->run + 1;
    lane->frees = 0;
    lane->bytes += event->made.size;
    return count;
}
