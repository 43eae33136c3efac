/* Gathers what matters most in a model, for views that cannot show it all. */
#pragma once

#include "query/importance.h"
#include "query/ranks.h"

/* Processes that run the same program, and are all workers, all launchers or neither. */
struct process_group {
    struct place fullest;
    size_t count;
};

struct focus {
    /* The process that matters, which is not the first where that is a launcher. */
    struct place lead;
    struct space_order spaces; /* the lead's */
    struct ranks ranks;
    /* Fullest first. They leave out small helpers, and with several ranks, each one's main process.
     */
    ARRAY(struct process_group) others;
    /* What the first process of the lead's trace became through exec: the job ended as this did. */
    const struct process_model *root;
    /* The lead's node if several tasks ran on it, which usually share one memory limit; or NULL. */
    const struct run_node *shared_node;
    size_t others_running;                       /* not counting the lead or the root */
    uint64_t unrecovered_count, recovered_count; /* in all processes */
    struct place failed_in;
    /* Of those that reached the program: the lead space's last, else the job's last; or NULL. */
    const struct failure *failure;
};

/* The model must hold a process, and outlive the focus. */
struct focus focus_on(const struct model *model);
void focus_clear(struct focus *focus);
