/* Passes a job's events on to every observer. */
#pragma once

#include "analysis/core/observer.h"

#define MAX_OBSERVERS 8

/* For the job. */
struct observer_states {
    void *of[MAX_OBSERVERS];
};

struct attendant {
    const struct observer *observer;
    void *state;
};

struct audience {
    struct attendant members[MAX_OBSERVERS + MAX_LISTENERS];
    size_t count;
};

struct observed {
    struct process_context context;
    /* The observers and listeners that follow the process, and those of them that hear more. */
    struct audience all, of_events, of_settling;
};

struct observer_states observers_open(const struct request *request, struct model *model);
void observers_begin(struct observed *observed, const struct observer_states *shared);
bool observers_skip_small(const struct observed *observed);
void observers_event(const struct observed *observed, const struct event *event);
void observers_classified(const struct observed *observed, struct classified_block block);
void observers_end(const struct observed *observed, struct process_model *process);
void observers_close(const struct observer_states *shared, const struct trace_outcome *outcome,
                     struct model *model);
