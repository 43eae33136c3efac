/* Figures over runs of steps, for views with less room than there are steps. */
#pragma once

#include "model/model.h"

struct range {
    uint64_t least, most;
};

struct step_series {
    struct range peaks, floors;
    struct tally allocations;
};

struct kind_count {
    const struct step *first;
    size_t steps;
};

/* Covers process->steps from position `first` to the one before `end`; there must be one. */
struct step_series series_of(const struct process_model *process, const struct space_model *space,
                             size_t first, size_t end);

/* Counts the listed steps of each kind, in order of first use. Returns the number of kinds, or
 * room + 1 if they do not fit. */
size_t count_step_kinds(const struct process_model *process, struct kind_count *kinds, size_t room);
