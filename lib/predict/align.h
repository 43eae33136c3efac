/* Fits a curve to each instant that one process has in several runs. */
#pragma once

#include "predict/profile.h"
#include "predict/trend.h"

/* One process in the largest runs, in rising order. There are two at least. */
struct process_runs {
    size_t count;
    double values[MOST_FITTED_RUNS];
    const struct process_profile *processes[MOST_FITTED_RUNS];
};

struct moment_trend {
    struct trend trend;
    double from;    /* the least value for which it holds */
    uint32_t phase; /* in the largest run's profile, or NO_PHASE */
};

/* The size of one marker's blocks, and how many there are. */
struct block_trend {
    struct trend size;
    double count;
};

/* All zeros is an empty one. */
struct alignment {
    ARRAY(struct moment_trend) trends;
    ARRAY(struct block_trend) blocks;
    uint64_t moments,
        matched_moments; /* of the largest run, and those that the next largest has too */
    struct bend_limit bend_limit;
    bool sizes_are_rounded;
};

/* `sizes_are_rounded`: a pool gives out more than it was asked for, so sizes say less. */
struct alignment align(const struct process_runs *runs, bool sizes_are_rounded);
void alignment_clear(struct alignment *alignment);
