/* Reads the traces of one run, in parallel, into one model. */
#pragma once

#include "analysis/core/request.h"
#include "query/selection.h"
#include "run/grouping.h"

/* How to read a run. If it is all zeros, everything is read. */
struct reading {
    struct request request;
    struct selection selection;
    size_t threads; /* or 0 for the usual number */
    /* If set, only the process that the report shows first keeps its steps, sizes and sites. The
     * report's memory then does not grow with the number of ranks. */
    bool abridges;
    /* Sees each trace's model after the selection, before it is abridged. Calls never overlap. It
     * may be NULL, and is not called for a run of one trace. */
    void (*see_part)(void *context, const struct model *part);
    void *context;
    struct read_meter *meter; /* or NULL */
};

/* Returns NULL if no trace can be read; the cause of each is then in its input. Otherwise *mismatch
 * is NULL or mismatch_of()'s message, which the caller frees. */
struct model *read_run(const struct found_run *run, const struct reading *reading, char **mismatch);

/* Reads a trace, or the newest run in a folder. Returns NULL and a message that the caller frees if
 * there is nothing to read, or nothing that the reading selects. */
struct model *read_newest_run(const char *path, const struct reading *reading, char **error);

/* Opens a trace again, after a model has been made of it. Returns NULL if it can no longer be read.
 */
struct trace_reader *trace_reopen(const char *path);
