/* Where a process's steps come from, how long they take, and the evaluations between them.
 * docs/internals/steps.md defines the figures. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

enum step_source {
    STEPS_NONE,
    STEPS_API,
    STEPS_NAMED,
    STEPS_OPTIMIZER,
    STEPS_DETECTED,
};

/* One space during one evaluation. */
struct evaluated_space {
    const char *name; /* the same pointer as its space_model's */
    uint64_t begin_bytes, peak_bytes, end_bytes;
};

/* A stretch between steps that runs the model and does not train it. Marked steps of kind eval are
 * steps, and are not listed. */
struct evaluation {
    uint64_t begin_us, end_us;
    uint32_t steps_before;
    bool unfinished; /* the process died there, or what the trace has of it ends */
    ARRAY(struct evaluated_space) spaces;
};

/* Of the whole steps in scope that are of the commonest kind, or of kind train if any is. A
 * step that only the process's end closed is left out. */
struct step_timing {
    uint32_t steps; /* those after the warm-up; with 0, nothing else is known */
    uint32_t warm_up_steps;
    uint64_t warm_up_us;                 /* in all */
    uint64_t median_us, low_us, high_us; /* low and high: the 10th and 90th percentiles */
    uint64_t longest_us;
    uint32_t longest_step;
    uint64_t batch_size;       /* from the request, or 0 */
    double samples_per_second; /* at the median; 0 without a batch size */
};

/* While a process is being analysed, all but `timing` is up to date. */
struct stepping {
    enum step_source source;
    const char *name; /* that of --step-at, or NULL */
    bool evaluating;  /* now: within an evaluation, or within a marked step of kind eval */
    ARRAY(struct evaluation) evaluations;
    struct step_timing timing;
};

struct process_context;

/* For observers, from their `begin` on. `evaluating` changes before the first event that it covers.
 */
const struct stepping *stepping_of(const struct process_context *context);

/* Given a space_model's name. NULL if the space did not exist yet. */
const struct evaluated_space *evaluated_space(const struct evaluation *evaluation,
                                              const char *name);

void stepping_clear(struct stepping *stepping);
