/* The first pass of step detection, over one event group. A candidate is a signature that recurs at
 * steady distances. The best few candidates become anchors, which the second pass examines.
 *
 * The search uses a hash table of bounded size, in which signatures that do not recur evict each
 * other. */
#pragma once

#include "steps/signatures.h"

#define MOST_ANCHORS 32

/* An event group's running totals at one point. */
struct group_totals {
    uint64_t events, bytes, time_us;
    uint64_t level; /* live bytes since the group's start; it may wrap below zero */
};

/* How one signature has recurred so far. It fills exactly one cache line. */
struct recurrence {
    uint64_t signature;
    uint32_t credit; /* how many colliding signatures it survives in its slot */
    /* How often it came: in all, after a gap within a factor of three of the previous gap, and
     * after nearly the same gap. */
    uint32_t count, steady, exact;
    uint64_t gap; /* the events between its last two occurrences */
    struct group_totals last;
};

struct anchor_candidate {
    struct recurrence recurrence;
    struct group_totals first;
};

/* It starts as all zeros. */
struct candidate_search {
    struct signature_state state;
    struct group_totals now;
    uint64_t first_us;
    struct recurrence *slots;
    struct group_totals *firsts; /* by slot */
    size_t slot_count;
    ARRAY(struct anchor_candidate) shortlist;
};

/* Signatures that may come once in each step. */
struct anchors {
    uint64_t signatures[MOST_ANCHORS];
    size_t count;
};

void candidate_search_event(struct candidate_search *search, const struct event *event);
void candidate_search_batch(struct candidate_search *search, const struct batch *batch);

/* Returns the best candidates, and frees the search. */
struct anchors candidate_search_end(struct candidate_search *search);
