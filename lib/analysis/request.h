/* What a report asks of the analysis. */
#pragma once

#include "analysis/model.h"

/* All zeros is the plain analysis of everything. */
struct request {
    struct scope scope;
    bool gpu_clock;
    const char *step_at; /* or NULL */
    uint64_t batch_size; /* samples in a step, or 0 */

    /* Parts of the model that only some views read, and that cost time or memory. */
    bool wants_groups;    /* every table of --by */
    bool wants_calls;     /* the tree of calls at each peak */
    bool wants_history;   /* levels over time, and lifetimes */
    bool has_detail_step; /* the history shows this step closely, and not a typical one */
    uint64_t detail_step;
    const char *lines_of; /* the file of --lines, or NULL */

    /* Where this trace stands in its run. read_run() sets them. */
    size_t trace_index, trace_count;
    uint64_t origin_us;
};
