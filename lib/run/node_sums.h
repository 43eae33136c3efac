/* Replays the traces of one node together, in order of time, to find the most that they held at
 * once. */
#pragma once

#include "analysis/core/sums.h"
#include "model/model.h"
#include "steps/plan.h"

struct node_trace {
    const char *path;
    const struct model *model; /* of that trace alone, with all its processes */
    struct step_plans *plans;  /* with which that model was made */
};

/* A space's highest level from the begin of one step to the begin of the next. */
struct step_peak {
    uint32_t space; /* an index into the sums' table */
    uint32_t steps_begun;
    uint64_t bytes;
};

struct node_sums {
    struct sums sums;
    bool has_steps;
    bool is_partial; /* events are missing, so the sums may be too low */
    ARRAY(struct step_peak) step_peaks;
};

/* The step peaks are listed only if `by_step` asks for them. */
struct node_sums sum_node(const struct node_trace *traces, size_t count, bool by_step);
void node_sums_clear(struct node_sums *node);
