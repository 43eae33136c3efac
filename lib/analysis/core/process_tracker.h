/* Follows one process through its events: its steps, and a tracker for each of its spaces. */
#pragma once

#include "analysis/core/job_levels.h"
#include "analysis/core/observers.h"

struct process_tracker {
    struct process_model model;
    struct job_levels *job;
    struct moment now; /* its latest event */
    bool step_is_open; /* the last of model.steps */
    bool awaits_second_piece;
    ARRAY(struct space_tracker) spaces;
    struct observed observed;
};

/* Call after the process has begun or resumed, or has begun or ended a step. */
void process_update_scope(struct process_tracker *process);

/* Any event after the process's begin. Its end settles all blocks, and completes the steps. */
void process_event(struct process_tracker *process, const struct event *event);

bool process_takes_batch(const struct process_tracker *process);
void process_batch(struct process_tracker *process, const struct batch *batch);

/* Between two events, in no step: an evaluation begins, or ends. */
void process_evaluate(struct process_tracker *process, bool begins);

static inline struct job_level *level_of(const struct process_tracker *process,
                                         const struct space_tracker *space)
{
    return &process->job->list.items[space->job_level];
}

static inline struct names *names_of(const struct process_tracker *process)
{
    return &process->observed.context.model->names;
}
