/* Explains an option that matches nothing in a run. */
#pragma once

#include "query/selection.h"

struct available_numbers {
    struct numbers present;
    bool matched;
};

/* The pids, ranks and spaces that the run had before the selection removed any. A zeroed struct is
 * empty. */
struct available_values {
    struct available_numbers pids, ranks;
    struct names spaces;
    bool space_matched;
};

/* Call this on each trace's model before select_processes(). */
void available_values_add(struct available_values *available, const struct model *model,
                          const struct selection *selection);
void available_values_clear(struct available_values *available);

/* Call this on the merged model. If --pid, --rank, --space, --steps, --step-at or --clock matches
 * nothing, it returns a message that says so and what the run has instead, which the caller frees.
 * Otherwise it returns NULL. */
char *mismatch_of(const struct model *model, const struct selection *selection,
                  struct available_values *available);

/* Lists the job's spaces for a message, as in "host, cuda:0". The caller frees the result. */
char *job_space_list(const struct model *model);
