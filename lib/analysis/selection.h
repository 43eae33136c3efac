/* Narrows a model to the processes and spaces that the user asked to see. */
#pragma once

#include "analysis/model.h"

struct numbers {
    uint64_t *items;
    size_t count, capacity;
};

/* An empty list selects all. */
struct selection {
    ARRAY(const char *) spaces;
    struct numbers pids, ranks;
};

bool selection_has_process(const struct selection *selection, uint32_t pid, int64_t rank);
bool selection_has_space(const struct selection *selection, const char *name);

struct offered_numbers {
    struct numbers present;
    bool matched;
};

/* What there was to select from. All zeros is an empty one. */
struct offer {
    struct offered_numbers pids, ranks;
    struct names spaces;
    bool space_matched;
};

/* For the model of each trace. No figure changes. */
void select_processes(struct model *model, const struct selection *selection, struct offer *offer);

/* For the merged model. Returns NULL, or else a message that names the option that matches nothing
 * (the scope's steps and the clock too) and what there is instead. The caller frees it. */
char *finish_selection(struct model *model, const struct selection *selection, struct offer *offer);

void offer_clear(struct offer *offer);
