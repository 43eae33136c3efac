/* Narrows a model to the processes and spaces that the user asked to see. */
#pragma once

#include "analysis/model.h"

/* An empty list selects all. */
struct selection {
    ARRAY(const char *) spaces;
    ARRAY(uint64_t) pids;
    ARRAY(uint64_t) ranks;
};

/* Returns NULL, or else a message that names the option that matches nothing (the scope's steps
 * and the clock too) and what there is instead. The caller frees it. No figure changes. */
char *model_select(struct model *model, const struct selection *selection);
