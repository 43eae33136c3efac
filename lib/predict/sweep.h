/* All that is known of a sweep. Its views read this, and docs/sweep.md defines the figures. */
#pragma once

#include "predict/forecast.h"
#include "predict/profile.h"

#include "base/amounts.h"
#include "model/resident.h"

enum limit_source {
    LIMIT_NONE,
    LIMIT_GIVEN,
    LIMIT_DEVICE,
    LIMIT_CGROUP,
    LIMIT_MACHINE,
};

struct limit {
    enum limit_source source;
    uint64_t bytes;
    uint64_t outside_bytes; /* what it must hold besides the space, such as a CUDA context */
};

/* One run of the command. */
struct trial {
    char *value;
    bool is_number;
    double number;
    int status;  /* as wait() gives it */
    char *trace; /* its folder */
    bool is_reused;

    bool is_ok;
    char *trouble; /* why not, or NULL */
    bool ran_out_of_memory;
    bool is_incomplete;  /* its trace lacks events, so the peak may have been higher */
    uint64_t peak_bytes; /* or UNKNOWN_BYTES; of a failed run, as far as it got */
    uint64_t file_bytes; /* the part of a resident peak that is mapped files */
    uint64_t hole_bytes; /* and the part by which the heap exceeded the most that host held */
    uint32_t steps;
    uint64_t step_us; /* the median, or 0 */
    struct limit limit;
    struct profile profile;
};

enum outlook {
    OUTLOOK_FITS,
    OUTLOOK_NOT_NUMBERS,
    OUTLOOK_TOO_FEW_RUNS,
    OUTLOOK_NO_LIMIT,
    OUTLOOK_NO_GROWTH,
    OUTLOOK_NOTHING_FITS,
};

struct prediction {
    enum outlook outlook;
    struct limit limit;
    struct forecast forecast; /* empty with too few runs that have numbers */

    /* The rest holds with OUTLOOK_FITS. */
    uint64_t largest_fit;
    struct estimate at_fit, at_largest_run;
    const struct trial *bound; /* a run that kept it below what the curves gave, or NULL */
};

struct sweep {
    const char *space;
    char **command; /* with {} in it, and NULL at its end */
    struct limit given_limit;
    ARRAY(struct trial *) trials;
    ARRAY(struct trial *) checks; /* the runs of --verify */
    struct prediction prediction;
};

/* Plain decimals such as 8 and 0.5 are numbers. All else is text, 007 and 1e3 too. */
struct trial *trial_new(const char *value);

/* Fills in all that follows from the trial's status and traces. */
void trial_measure(struct trial *trial, const char *space);
void trial_free(struct trial *trial);

/* Replaces the prediction with one from all trials and checks so far. */
void sweep_predict(struct sweep *sweep);

bool trial_fits(const struct trial *trial, const struct limit *limit);

/* It fits, and its trace lacks nothing that could say otherwise. */
static inline bool trial_surely_fits(const struct trial *trial, const struct limit *limit)
{
    return trial_fits(trial, limit) && !trial->is_incomplete;
}

/* The trial or check that measured the largest fit itself, or NULL. */
const struct trial *sweep_proof(const struct sweep *sweep);

void sweep_clear(struct sweep *sweep);

/* NULL if there is none. */
static inline const struct trial *last_check(const struct sweep *sweep)
{
    return sweep->checks.count ? sweep->checks.items[sweep->checks.count - 1] : NULL;
}

/* What is left of the limit for the space. */
static inline uint64_t limit_room(const struct limit *limit)
{
    return excess_of(limit->bytes, limit->outside_bytes);
}
