/* Matches the moments that one process has in several runs, and fits a curve to each. */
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

/* The mean size of one series' blocks, and how many there are. */
struct block_trend {
    struct trend size;
    double count;
};

/* The curves of one process. */
struct alignment {
    ARRAY(struct moment_trend) trends;
    ARRAY(struct block_trend) blocks;
    /* The largest run's moments, and how many of them a smaller run has too. */
    uint64_t moments, matched_moments;
    struct bend_limit bend_limit;
    bool sizes_are_rounded;
};

/* Set `sizes_are_rounded` for a pool that rounds requests up, since its sizes are weaker evidence
 * of a bend. */
struct alignment align(const struct process_runs *runs, bool sizes_are_rounded);
void alignment_clear(struct alignment *alignment);
