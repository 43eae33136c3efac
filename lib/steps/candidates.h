/* Detection's first pass over one lane: picks the few signs that recur most steadily. It works in
 * a table of fixed size, from which the signs that do not recur push each other out. */
#pragma once

#include "steps/signatures.h"

#define MOST_ANCHORS 32

/* A lane's totals at one instant. */
struct group_totals {
    uint64_t events, bytes, time_us;
    uint64_t level; /* from the lane's start, so it may wrap below zero */
};

/* What changes each time that a sign recurs. It fills one cache line. */
struct recurrence {
    uint64_t signature;
    uint32_t credit;               /* other signs that it may outlast in its slot */
    uint32_t count, steady, exact; /* times in all; after a gap near the one before; and the same */
    uint64_t gap;                  /* in events, before the latest time */
    struct group_totals last;
};

struct anchor_candidate {
    struct recurrence recurrence;
    struct group_totals first;
};

/* All zeros is a new one. */
struct candidate_search {
    struct signature_state state;
    struct group_totals now;
    uint64_t first_us;
    struct recurrence *slots;
    struct group_totals *firsts; /* by slot */
    size_t slot_count;
    ARRAY(struct anchor_candidate) shortlist;
};

/* Signs that may come once in each step. */
struct anchors {
    uint64_t signatures[MOST_ANCHORS];
    size_t count;
};

void candidate_search_event(struct candidate_search *search, const struct event *event);
void candidate_search_batch(struct candidate_search *search, const struct batch *batch);

/* Frees the search. */
struct anchors candidate_search_end(struct candidate_search *search);
