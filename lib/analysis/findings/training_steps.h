/* The steps that can be compared with each other, and simple statistics on them. */
#pragma once

#include "model/model.h"

/* The steps of the kind that trains, in order, as one space saw them. */
struct training_steps {
    ARRAY(struct step_figures) steps;
    bool has_first;    /* none came before these */
    bool last_is_open; /* so it also holds whatever the program did after its loop */
};

/* The caller frees `steps.items`. */
struct training_steps training_steps_of(const struct model *model,
                                        const struct process_model *process,
                                        const struct space_model *space);

/* It exited with status 0, or went on as another program, and was refused nothing. */
bool ended_well(const struct process_model *process);

/* How many of the steps have a peak that is their own: an open last one only if it went wrong. */
size_t steps_with_own_peak(const struct training_steps *training,
                           const struct process_model *process);

struct quartiles {
    uint64_t low, lower_quartile, median, upper_quartile, high;
};

/* Sorts the values, of which there is at least one. */
struct quartiles quartiles_of(uint64_t *values, size_t count);

/* Of the steps from `first` to the one before `end`. */
struct quartiles quartiles_of_peaks(const struct training_steps *training, size_t first,
                                    size_t end);
