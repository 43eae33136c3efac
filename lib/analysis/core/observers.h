/* Calls the observers, in order. Only the core includes this. */
#pragma once

#include "analysis/core/observer.h"

struct observer_list {
    struct observer_instance *items;
    size_t count, capacity;
};

/* The observers that follow one process. The caller sets `context` and leaves the rest zero. */
struct process_observers {
    struct process_context context;
    /* The others are parts of the first, kept apart because they are called so often. */
    struct observer_list active, with_event, with_heap_events, with_classified;
};

/* Returns these observers, and then the request's extra ones, each with its state for the job. */
struct observer_list observers_open(const struct observer *const *observers,
                                    const struct request *request, struct model *model);

void observers_begin(struct process_observers *observers, const struct observer_list *job);

/* Whether none of them needs to see small events. */
bool observers_skip_small(const struct process_observers *observers);

void observers_event(const struct process_observers *observers, const struct event *event);
void observers_classified(const struct process_observers *observers, struct classified_block block);

/* These two also free the lists. */
void observers_end(struct process_observers *observers, struct process_model *process);
void observers_close(struct observer_list *job, const struct trace_outcome *outcome,
                     struct model *model);
