/* The peak as a function of the swept value.
 *
 * The level at one moment of a program follows a simple curve. But the peak is the highest of many
 * such levels, and the highest in a small run is often not the highest at the limit. So each moment
 * is fitted separately. */
#pragma once

#include "predict/align.h"

/* One process of the largest run. */
struct fitted_process {
    const struct process_profile *process;
    struct alignment alignment;
};

/* It points into the trials, which must outlive it. */
struct forecast {
    struct fitted_runs runs;
    ARRAY(struct fitted_process) processes;
    uint64_t moments, matched_moments;
    bool bends;
    bool is_resident;
    double kept_share; /* the bytes that malloc keeps for each byte in the heap */
    struct trend rest; /* what the measured peaks have beyond the blocks and the kept bytes */
};

struct forecast forecast_from(const struct fitted_runs *runs, const char *space);
struct estimate forecast_at(const struct forecast *forecast, double value);
void forecast_clear(struct forecast *forecast);
