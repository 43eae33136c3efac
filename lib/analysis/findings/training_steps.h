/* The training steps of a process, which finders compare with each other, and simple statistics on
 * them. */
#pragma once

#include "model/model.h"

/* One space's figures for each training step, in order. Steps of other kinds, such as evaluation,
 * are left out. */
struct training_steps {
    ARRAY(struct step_figures) steps;
    bool has_first;    /* The run's very first step is among them. */
    bool last_is_open; /* The last never ended, so it includes what ran after the loop. */
};

/* The caller frees `steps.items`. */
struct training_steps training_steps_of(const struct model *model,
                                        const struct process_model *process,
                                        const struct space_model *space);

/* Whether it exited with status 0 or called exec, and had no allocation failure. */
bool ended_well(const struct process_model *process);

/* How many of the steps have a peak that can be compared. A last step that never ended counts only
 * if the process did not end well. */
size_t steps_with_own_peak(const struct training_steps *training,
                           const struct process_model *process);

struct quartiles {
    uint64_t low, lower_quartile, median, upper_quartile, high;
};

/* Sorts the values in place. There must be at least one. */
struct quartiles quartiles_of(uint64_t *values, size_t count);

/* The quartiles of the peaks of the steps from `first` up to, but not including, `end`. */
struct quartiles quartiles_of_peaks(const struct training_steps *training, size_t first,
                                    size_t end);
