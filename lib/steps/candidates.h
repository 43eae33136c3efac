/* Detection's first pass over one lane: picks the few signs that recur most steadily. It works in
 * a table of fixed size, from which the signs that do not recur push each other out. */
#pragma once

#include "steps/signatures.h"

#define MOST_ANCHORS 32

/* A lane's totals at one instant. */
struct event_group_place {
    uint64_t events, bytes, time_us;
    uint64_t level; /* from the lane's start, so it may wrap below zero */
};

/* What changes each time that a sign recurs. It fills one cache line. */
struct pulse {
    uint64_t signature;
    uint32_t credit;               /* other signs that it may outlast in its slot */
    uint32_t count, steady, exact; /* times in all; after a gap near the one before; and the same */
    uint64_t gap;                  /* in events, before the latest time */
    struct event_group_place last;
};

struct beat {
    struct pulse pulse;
    struct event_group_place first;
};

/* All zeros is a new one. */
struct beat_search {
    struct event_group_state event_group;
    struct event_group_place now;
    uint64_t first_us;
    struct pulse *slots;
    struct event_group_place *firsts; /* by slot */
    size_t slot_count;
    ARRAY(struct beat) shortlist;
};

/* Signs that may come once in each step. */
struct anchors {
    uint64_t signatures[MOST_ANCHORS];
    size_t count;
};

void beat_search_event(struct beat_search *search, const struct event *event);
void beat_search_batch(struct beat_search *search, const struct batch *batch);

/* Frees the search. */
struct anchors beat_search_end(struct beat_search *search);
