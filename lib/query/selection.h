/* Narrows a model to the processes and spaces that the user asked to see. */
#pragma once

#include "model/model.h"

struct numbers {
    uint64_t *items;
    size_t count, capacity;
};

/* The values of --space, --pid and --rank. An empty list selects everything. */
struct selection {
    ARRAY(const char *) spaces;
    struct numbers pids, ranks;
};

bool numbers_admit(const struct numbers *wanted, int64_t key);
bool selection_has_process(const struct selection *selection, uint32_t pid, int64_t rank);
bool selection_has_space(const struct selection *selection, const char *name);

/* Removes the processes and spaces that are not selected, and changes no figure. Call it on each
 * trace's model before the models are merged. */
void select_processes(struct model *model, const struct selection *selection);

/* Removes the job's and the nodes' peaks of spaces that are not selected. Call it on the merged
 * model. */
void select_peaks(struct model *model, const struct selection *selection);
