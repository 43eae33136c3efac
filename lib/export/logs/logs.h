/* The plain files of --logs. docs/exports.md defines them.
 *
 * The events are written while a run is analysed, and the rest from its model. */
#pragma once

#include "analysis/core/observer.h"
#include "query/selection.h"

/* Set `folder` and `selection`, and leave the rest zero. After an error, nothing more is written.
 */
struct logs {
    const char *folder;
    const struct selection *selection;
    const char *name; /* the current run's name, or NULL to use each process's script */
    char *error;      /* or NULL */
    size_t files;
    struct names taken;                 /* the folders' paths, across all runs */
    struct names keys;                  /* one for each process and space of the current run */
    ARRAY(struct log_folder *) folders; /* in the order of `keys` */
};

/* Its shared state is a struct logs. */
extern const struct observer event_logs_observer;

/* The model must have its histories. */
void logs_add_model(struct logs *logs, const struct model *model);

void logs_end_run(struct logs *logs);
void logs_clear(struct logs *logs);
