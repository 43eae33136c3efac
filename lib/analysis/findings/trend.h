/* Looks for two patterns in the memory that is kept through each step: steady growth, and a
 * sawtooth. */
#pragma once

#include "analysis/findings/training_steps.h"

/* A rise that only a leak explains. All zeros means that there is none. */
struct growth {
    uint64_t bytes_per_step;
    uint64_t bytes; /* gained in `steps`; with `is_whole`, since the first step */
    size_t steps;   /* how many steps were measured */
    bool is_whole;
    bool is_even; /* most steps add the same */
};

/* Memory that rises for some steps and then drops back, again and again. All zeros means that there
 * is no such pattern. */
struct sawtooth {
    size_t drops;
    size_t first_drop, last_drop; /* the step after each, as an index into the training steps */
    uint64_t bytes, steps;        /* the median drop, and the median steps between drops */
};

struct growth growth_of(const struct training_steps *training);
struct sawtooth sawtooth_of(const struct training_steps *training);
