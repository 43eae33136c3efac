/* Where a process's steps come from, how long they take, and the evaluations between them. A step
 * is one iteration of the training loop. docs/internals/steps.md has the rules. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

/* How the steps were found: the program marked them through the API, --step-at named a range or a
 * function, an optimizer's updates showed them, or a repeating pattern of allocations did. */
enum step_source {
    STEPS_NONE,
    STEPS_API,
    STEPS_NAMED,
    STEPS_OPTIMIZER,
    STEPS_DETECTED,
    STEPS_PHASES, /* each is a call of generate(), or the process died before its first update */
};

/* One space during one evaluation. */
struct evaluated_space {
    const char *name; /* the same pointer as its space_model's */
    uint64_t begin_bytes, peak_bytes, end_bytes;
};

/* A period between steps in which the model runs without being trained. A step that the program
 * marked with the kind "eval" is a step, and is not listed as an evaluation. */
struct evaluation {
    uint64_t begin_us, end_us;
    uint32_t steps_before;
    bool unfinished; /* the process died during it, or its trace ends there */
    ARRAY(struct evaluated_space) spaces;
};

/* The durations of the complete steps in scope. Only steps of the kind "train" count, or those of
 * the commonest kind if there are none. A last step that ended only because the process did is left
 * out. */
struct step_timing {
    uint32_t steps; /* how many follow the warm-up; if 0, no other field is valid */
    uint32_t warm_up_steps;
    uint64_t warm_up_us;                 /* the total of the warm-up steps */
    uint64_t median_us, low_us, high_us; /* low and high: the 10th and 90th percentiles */
    uint64_t longest_us;
    uint32_t longest_step;
    uint64_t batch_size;       /* from the request, or 0 */
    double samples_per_second; /* at the median; 0 without a batch size */
};

/* Observers may read this while the process is being analysed. Everything but `timing` is kept up
 * to date. */
struct step_info {
    enum step_source source;
    const char *name; /* the value of --step-at, or NULL */
    bool evaluating;  /* an evaluation, or a marked step of the kind "eval", is in progress */
    ARRAY(struct evaluation) evaluations;
    struct step_timing timing;
};

/* `name` must be a space_model's own pointer. Returns NULL if the space did not exist yet. */
const struct evaluated_space *evaluated_space(const struct evaluation *evaluation,
                                              const char *name);

void step_info_clear(struct step_info *step_info);
