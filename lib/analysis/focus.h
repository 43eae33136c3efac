/* Decides what matters most in a model, for views that cannot show it all. */
#pragma once

#include "analysis/ranks.h"

/* A process and one of its spaces. */
struct place {
    const struct process_model *process;
    const struct space_model *space; /* NULL if it has none */
};

/* Processes that run the same program, and are all workers, all launchers or neither. */
struct process_group {
    struct place fullest;
    size_t count;
};

struct focus {
    /* The process that matters, which is not the first where that is a launcher. */
    struct place lead;
    ARRAY(const struct space_model *) spaces; /* the lead's, most important first */
    struct ranks ranks;
    /* Fullest first. They leave out small helpers, and with several ranks, each one's main process.
     */
    ARRAY(struct process_group) others;
    /* What the first process of the lead's trace became through exec: the job ended as this did. */
    const struct process_model *root;
    size_t others_killed, others_running;    /* neither counts the lead or the root */
    uint64_t refused_count, recovered_count; /* in all processes */
    struct place failed_in;
    /* Of those that reached the program: the lead space's last, else the job's last; or NULL. */
    const struct failure *failure;
};

/* The model must hold a process, and outlive the focus. */
struct focus focus_on(const struct model *model);
void focus_clear(struct focus *focus);

enum steps_weight {
    STEPS_ARE_ABSENT,
    STEPS_ARE_GUESSED, /* any loop can look like them, such as one that polls */
    STEPS_ARE_SURE,
};

enum steps_weight steps_weight(const struct process_model *process);

/* The model must hold a process. */
const struct process_model *lead_of(const struct model *model);

/* The process with the space that matters most in it. */
struct place main_place(const struct process_model *process);

/* The process with the highest peak in this space, or all zeros if none has the space. */
struct place fullest_in(const struct model *model, const char *name);

/* Positive if `a` is the better lead. */
int compare_as_leads(const struct process_model *a, const struct process_model *b);

/* The file name of its first argument. */
const char *program_of(const struct process_model *process);
