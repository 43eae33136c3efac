/* What the exports that list events say about a tensor. They are written while the trace is read,
 * and so cannot use the model's tables. */
#pragma once

#include "analysis/core/observer.h"
#include "trace/labels.h"

/* Names the models of one process. All zeros is a new one. */
struct model_namer {
    struct map by_serial;
    size_t nodes_read; /* of the stack table */
    struct names texts;
    ARRAY(uint32_t) uses; /* how many models have each text as their class */
};

/* A model is named by its class, and later ones of that class are "Class #2" and so on. Returns
 * NULL if the model has no name yet. The text is not escaped, and lives as long as the namer. */
const char *model_namer_find(struct model_namer *namer, const struct stack_table *stacks,
                             struct module_name module);
void model_namer_clear(struct model_namer *namer);

/* The phase of a tensor that was allocated at this time, which must not lie in the future. */
enum run_phase phase_of_tensor(const struct process_context *context, enum phase_fact fact,
                               uint64_t time_us);
