/* Finds the steps of --step-at. A step begins at each range with that name, or else at each call of
 * a function with that name. */
#pragma once

#include "steps/plan.h"
#include "steps/purpose.h"
#include "symbols/locator.h"

/* For one process. Set the first two, and leave the rest zero. */
struct name_search {
    const char *name;
    struct locator *locator;
    ARRAY(uint32_t) calls; /* by stack: its outermost frame with the name, UNSEARCHED or NO_CALL */
    struct map threads;
    struct purposes purposes;
    struct step_plan by_range, by_function;
    /* Calls that follow each other from one line look like a single call. They are told apart by
     * the first call's first block: a step begins each time that its stack comes again.
     * `opening_call` is the line of the function that allocated that block, and `has_moved_on` says
     * that another of its lines has allocated since. */
    uint32_t opening_stack, opening_call;
    bool has_moved_on;
    struct step_plan by_opening;
};

/* `position` counts the process's events, this one included. */
void name_search_event(struct name_search *search, const struct event *event, uint64_t position);

/* Frees the search. Without a match, the plan has no step. */
struct step_plan name_search_end(struct name_search *search);
