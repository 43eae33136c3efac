/* Judges whether one anchor's turns are those of a loop worth calling steps. */
#pragma once

#include "steps/periods.h"

/* From the least trusted up. */
enum loop_kind {
    LOOP_NONE,
    LOOP_WEAK,   /* only a run of frees marks its turns */
    LOOP_RAGGED, /* its turns differ in length, but each begins in the same trough */
    LOOP_EVEN,   /* its turns have about the same number of events */
};

struct loop {
    enum loop_kind kind;
    bool is_ragged;
    bool has_same_sizes; /* in most turns */
    bool has_stacks;
    size_t first, last; /* the first and last of its regular turns */
    size_t regular;
    uint64_t regular_events, regular_bytes;
    /* Medians */
    uint64_t events, allocations, fall, duration_us;
    uint64_t lead; /* events from the trough where a step begins to its anchor */
    /* The mean of what is live at its troughs and freed later in the loop: small for steps, and
     * large for the layers within one. */
    double held;
};

struct loop judge_loop(const struct periods *periods, const struct period *whole,
                       enum event_group group, bool is_weak);

/* Whether the turn has about as many events as the loop's usual one. */
bool is_regular(const struct loop *loop, const struct period *period);
