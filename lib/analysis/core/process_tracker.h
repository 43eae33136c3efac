/* Follows one process through its events: its steps, and a tracker for each of its spaces. */
#pragma once

#include "analysis/core/observers.h"

/* What the processes of one trace hold together, within the scope. All zeros is a new one. */
struct analysis {
    const struct request *request;
    struct model *model;
    struct locator *locator;
    struct observer_list observers;
    struct sums sums; /* paused while no process is in scope, and once events are missing */
    size_t processes_in_scope;
    bool events_are_missing;
};

/* A process whose events are missing may have freed memory unseen, so adding it to the others could
 * give a peak that never was. The sums set no more peaks after this call. */
void analysis_note_missing_events(struct analysis *analysis);

struct process_tracker;

struct process_tracker *process_begin(struct analysis *analysis, const struct event *event,
                                      const struct stepped_process *stepped);

/* Any event after the process's begin. Its end settles all blocks, and completes the steps. */
void process_event(struct process_tracker *process, const struct event *event);

bool process_takes_batch(const struct process_tracker *process);
void process_batch(struct process_tracker *process, const struct batch *batch);

/* Call after EVENT_PROCESS_END. Frees the tracker. */
struct process_model process_finish(struct process_tracker *process);
