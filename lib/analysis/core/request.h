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

/* All zeros asks for the default analysis of the whole trace. */
struct request {
    /* The filters, --steps and --min-size. */
    struct scope scope;
    bool gpu_clock;
    const char *step_at; /* the value of --step-at, or NULL */
    uint64_t batch_size; /* samples in a step, or 0 */

    /* Parts of the model that cost time or memory, and that only some views need. */
    bool wants_groups;     /* every table of --by */
    bool wants_calls;      /* the tree of calls at each peak */
    bool wants_history;    /* levels over time, and lifetimes */
    bool wants_main_files; /* listings of the user's files that hold the most memory */
    bool has_detail_step;  /* the history details `detail_step` instead of a typical step */
    uint64_t detail_step;
    const char *lines_of; /* the file of --lines, or NULL */

    /* Observers of the caller's own, such as an export that writes events as they come. They run
     * after the standard ones. */
    struct observer_instance extra_observers[MAX_EXTRA_OBSERVERS];
    size_t extra_observer_count;

    /* How long after its run's start this trace began. read_run() sets it. */
    uint64_t origin_us;
};

/* The observer's `open` is not called: its `begin` and `close` get `job_state` instead. */
static inline void request_add_observer(struct request *request, const struct observer *observer,
                                        void *job_state)
{
    assert(request->extra_observer_count < MAX_EXTRA_OBSERVERS);
    request->extra_observers[request->extra_observer_count++] =
        (struct observer_instance){observer, job_state};
}
