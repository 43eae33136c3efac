/* What a report asks of the analysis. */
#pragma once

#include <assert.h>

#include "model/model.h"

#define MAX_EXTRA_OBSERVERS 2

/* An observer together with its state, for the job or for one process. */
struct observer_instance {
    const struct observer *observer;
    void *state;
};

/* All zeros is the plain analysis of everything. */
struct request {
    struct scope scope;
    bool gpu_clock;
    const char *step_at; /* or NULL */
    uint64_t batch_size; /* samples in a step, or 0 */

    /* Parts of the model that only some views read, and that cost time or memory. */
    bool wants_groups;     /* every table of --by */
    bool wants_calls;      /* the tree of calls at each peak */
    bool wants_history;    /* levels over time, and lifetimes */
    bool wants_main_files; /* listings of the user's files that hold most */
    bool has_detail_step;  /* the history shows this step closely, and not a typical one */
    uint64_t detail_step;
    const char *lines_of; /* the file of --lines, or NULL */

    struct observer_instance extra_observers[MAX_EXTRA_OBSERVERS];
    size_t extra_observer_count;

    /* Where this trace stands in its run. read_run() sets them. */
    size_t trace_index, trace_count;
    uint64_t origin_us;
};

static inline void request_add_observer(struct request *request, const struct observer *observer,
                                        void *job_state)
{
    assert(request->extra_observer_count < MAX_EXTRA_OBSERVERS);
    request->extra_observers[request->extra_observer_count++] =
        (struct observer_instance){observer, job_state};
}
