/* An observer is a part of the analysis that follows each process's events and adds to its model.
 * The core itself works out only steps, levels, peaks and lifetime classes. To add an observer,
 * define a struct observer in a folder of its own and list it in lib/run/observers.c. */
#pragma once

#include "analysis/core/request.h"
#include "analysis/core/space_tracker.h"
#include "analysis/core/sums.h"
#include "symbols/locator.h"

/* What an observer can read about one process. It stays at the same address from `begin` to `end`,
 * and is always up to date. */
struct process_context {
    const struct request *request;
    struct model *model;
    struct locator *locator;
    const struct replayed_process *process;
    const struct moment *now;
    /* Observers get no event for an evaluation's begin or end. They can see `evaluating` change,
     * which it does before the first event that it covers. */
    const struct step_info *step_info;
    const struct sums *job_sums; /* for what all processes hold on each GPU; valid until `close` */
    /* One tracker for each space, by the ledger's index. A space may have none until an event names
     * it. */
    const struct space_tracker *spaces;
    size_t space_count;
};

/* Every function except `begin` may be NULL. */
struct observer {
    /* Called once for a trace. Returns the state that `begin` and `close` get. */
    void *(*open)(const struct request *request, struct model *model);

    /* Called when a process begins. Returns the state that the calls below get, or NULL to ignore
     * this process. */
    void *(*begin)(void *job_state, const struct process_context *context);

    /* Returns whether the observer can do without small events (trace/batch.h), and without hearing
     * that a small block was classified unless it is in a range or a peak. If every observer can,
     * small events are applied in batches, which is much faster. NULL means that it cannot. */
    bool (*skips_small)(const void *state);

    /* Set this if `event` has no use for allocations and frees on the heap, which are most of a
     * trace. It then gets only those that carry a GPU mark. */
    bool skips_heap_events;

    /* Called for each event between the process's begin and its end, after the trackers have
     * applied it. Blocks under --min-size are included. */
    void (*event)(void *state, const struct process_context *context, const struct event *event);

    /* Called once for each block of at least --min-size, when its lifetime class is known. A block
     * whose free is among missing events is never reported. */
    void (*classified)(void *state, const struct process_context *context,
                       const struct classified_block *block);

    /* Called when the process has ended, to add to its model and free the state. The model has all
     * that the core and earlier observers give it, and its spaces are in the ledger's order. */
    void (*end)(void *state, const struct process_context *context, struct process_model *process);

    /* Called after the last process, to add to the whole model and free the job's state. */
    void (*close)(void *job_state, const struct trace_outcome *outcome, struct model *model);
};

/* A `skips_small` function that always returns true. */
bool observer_always_skips(const void *state);
