/* Follows one process through its events: its steps, and a tracker for each of its spaces. */
#pragma once

#include "analysis/core/observers.h"

/* What the processes of one trace hold together, within the scope. All zeros is a new one. */
struct job_tracker {
    struct sums sums; /* paused while no process is in scope, and once events are missing */
    size_t processes_in_scope;
    bool events_are_missing;
};

struct process_tracker {
    struct process_model model;
    struct job_tracker *job;
    struct summands summands; /* its part of the job's sums */
    struct moment now;        /* its latest event */
    bool step_is_open;        /* the last of model.steps */
    bool awaits_second_piece;
    ARRAY(struct space_tracker) spaces;
    struct process_observers observers;
};

/* A process whose events are missing may have freed memory unseen, so adding it to the others could
 * give a peak that never was. The sums set no more peaks after this call. */
void job_note_missing_events(struct job_tracker *job);

/* Call after the process has begun or resumed, or has begun or ended a step. */
void process_update_scope(struct process_tracker *process);

/* Any event after the process's begin. Its end settles all blocks, and completes the steps. */
void process_event(struct process_tracker *process, const struct event *event);

bool process_takes_batch(const struct process_tracker *process);
void process_batch(struct process_tracker *process, const struct batch *batch);

static inline struct names *names_of(const struct process_tracker *process)
{
    return &process->observers.context.model->names;
}
