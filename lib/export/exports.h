/* The formats of --export. docs/exports.md defines them. Write errors stay in the stream. */
#pragma once

#include <stdio.h>

#include "analysis/core/observer.h"
#include "model/sites.h"
#include "query/focus.h"
#include "query/selection.h"
#include "text/json_writer.h"

/* ---- Those that are written while a run is analysed */

/* The observers' shared state. Set the first two, and leave the rest zero. Nothing is written
 * before the first process that is selected. */
struct event_export {
    FILE *out;
    const struct selection *selection;
    uint32_t processes;
    struct json_writer json; /* Perfetto's */
    struct map pids;         /* likewise */
};

extern const struct observer csv_observer, perfetto_observer;

/* After the last trace. Takes an export of either kind. */
void event_export_end(struct event_export *export);

/* ---- Those of the calls at a peak; the model must have the calls */

/* All zeros is an empty list. */
struct places {
    ARRAY(struct place) list;
};

void export_folded(FILE *out, const struct places *places);
void export_pprof(FILE *out, const struct places *places);

/* The names that those two formats share. Each is one line of valid UTF-8, which the caller frees.
 * A call's name has no file or line, and the root stands for the blocks that have no stack. A
 * process's name is like "train, rank 1, pid 4242". */
char *name_of_call(const struct call *call);
char *name_of_process(const struct process_model *process);
