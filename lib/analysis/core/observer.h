/* A part of the analysis that follows each process beside the space trackers, and adds to its
 * model. A new one needs a line in lib/run/observers.c. */
#pragma once

#include "analysis/core/request.h"
#include "analysis/core/space_tracker.h"
#include "analysis/core/sums.h"
#include "symbols/locator.h"

/* One process under analysis. It stays in place from `begin` to `end`. */
struct process_context {
    const struct request *request;
    struct model *model;
    struct locator *locator;
    const struct replayed_process *process;
    const struct moment *now;
    const struct stepping *stepping;
    const struct sums *job_sums; /* of all processes, within the scope; valid until `close` */
    /* By the ledger's index. A space may have no tracker until an event names it. */
    const struct space_tracker *spaces;
    size_t space_count;
};

/* Any function may be NULL but `begin`. */
struct observer {
    /* State for the whole job, which `begin` and `close` get. */
    void *(*open)(const struct request *request, struct model *model);

    /* Returns the state for one process, or NULL to see no more of it. */
    void *(*begin)(void *job_state, const struct process_context *context);

    /* Whether it can do without plain events (trace/batch.h), and without the settling of plain
     * blocks that are in no range and no peak. If all can, none hears them, which is much faster.
     */
    bool (*skips_small)(const void *state);

    /* Set this if `event` has no use for allocations and frees on the heap, which are most of a
     * trace. It then gets only those that carry a GPU mark. */
    bool skips_heap_events;

    /* Each event between the process's begin and its end, after the trackers have taken it. Blocks
     * under the scope's least size come too. */
    void (*event)(void *state, const struct process_context *context, const struct event *event);

    /* Once for each block of at least that size whose free or survival is in the trace. */
    void (*classified)(void *state, const struct process_context *context,
                       const struct classified_block *block);

    /* `process` is whole but for what later observers add, and its spaces are in the ledger's
     * order. Frees the state. */
    void (*end)(void *state, const struct process_context *context, struct process_model *process);

    /* After the last process. Frees the shared state. */
    void (*close)(void *job_state, const struct trace_outcome *outcome, struct model *model);
};

/* For `skips_small`. */
bool observer_always_skips(const void *state);
