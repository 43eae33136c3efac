/* Tells whether a level keeps rising from step to step, or rises and is cleared. */
#pragma once

#include "analysis/findings/training_steps.h"

/* A level that only a leak explains. All zeros is none. */
struct growth {
    uint64_t bytes_per_step;
    uint64_t bytes; /* in those steps, or with `is_whole` since the first of all */
    size_t steps;   /* that the judgement rests on */
    bool is_whole;
    bool is_even; /* most steps add the same */
};

/* A level that rises for some steps and falls back, again and again. All zeros is none. */
struct sawtooth {
    size_t drops;
    size_t first_drop, last_drop; /* the steps after them, among the training's */
    uint64_t bytes, steps;        /* the median drop, and the median rise before one */
};

struct growth growth_of(const struct training_steps *training);
struct sawtooth sawtooth_of(const struct training_steps *training);
