/* The peak as a function of the swept value.
 *
 * The level at one instant of a program is a simple curve, but the peak is the highest of many, and
 * the highest in a small run is often not the one at the limit. So each instant is fitted alone. */
#pragma once

#include "predict/align.h"

/* One process of the largest run. */
struct fitted_process {
    const struct process_profile *process;
    struct alignment alignment;
};

/* All zeros is an empty one. It refers to the trials. */
struct forecast {
    struct fitted_runs runs;
    ARRAY(struct fitted_process) processes;
    uint64_t moments, matched_moments;
    bool bends;
    bool is_resident;
    double kept_share; /* of the exposed bytes: see keeping.h */
    struct trend rest; /* what the measured peaks have beyond all the above */
};

struct forecast forecast_from(const struct fitted_runs *runs, const char *space);
struct estimate forecast_at(const struct forecast *forecast, double value);
void forecast_clear(struct forecast *forecast);
