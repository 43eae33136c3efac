/* Finds the steps of --step-at: one at each range of a name, or at each entry of a function. */
#pragma once

#include "steps/plan.h"
#include "steps/purpose.h"
#include "symbols/locator.h"

/* For one process. Set the first two, and leave the rest zero. */
struct name_search {
    const char *name;
    struct locator *locator;
    ARRAY(uint32_t) calls; /* by stack: its outermost frame that has the name, or a marker */
    struct map threads;
    struct purposes purposes;
    struct step_plan by_range, by_function;
    /* For calls that follow each other unseen: the first sure block of the first call, the line of
     * the function that made it, and whether another line has made one since it last came. */
    uint32_t opening_stack, opening_call;
    bool has_moved_on;
    struct step_plan by_opening;
};

/* `position` counts the process's events, this one included. */
void name_search_event(struct name_search *search, const struct event *event, uint64_t position);

/* Frees the search. Without a match, the plan has no step. */
struct step_plan name_search_end(struct name_search *search);
