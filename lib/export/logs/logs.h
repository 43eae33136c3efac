/* The plain files of --logs. docs/exports.md defines them.
 *
 * The events are written while a run is analysed, and the rest from its model. */
#pragma once

#include "analysis/core/observer.h"
#include "query/selection.h"

/* Set the first two, and leave the rest zero. After an error, nothing more is written. */
struct logs {
    const char *folder;
    const struct selection *selection;
    const char *name; /* of the run at hand, or NULL for each process's script */
    char *error;      /* or NULL */
    size_t files;
    struct names taken;
    struct names keys;
    ARRAY(struct log_folder *) folders; /* by keys */
};

/* Its shared state is the logs. */
extern const struct observer event_logs_observer;

/* The model has histories. */
void logs_add_model(struct logs *logs, const struct model *model);

void logs_end_run(struct logs *logs);
void logs_clear(struct logs *logs);
