/* Narrows a model to the processes and spaces that the user asked to see. */
#pragma once

#include "model/model.h"

struct numbers {
    uint64_t *items;
    size_t count, capacity;
};

/* An empty list selects all. */
struct selection {
    ARRAY(const char *) spaces;
    struct numbers pids, ranks;
};

bool numbers_admit(const struct numbers *wanted, int64_t key);
bool selection_has_process(const struct selection *selection, uint32_t pid, int64_t rank);
bool selection_has_space(const struct selection *selection, const char *name);

/* For the model of each trace. No figure changes. */
void select_processes(struct model *model, const struct selection *selection);

/* For the merged model. */
void select_peaks(struct model *model, const struct selection *selection);
