/* The peak as a function of the swept value.
 *
 * The level at one instant of a program is a simple curve, but the peak is the highest of many, and
 * the highest in a small run is often not the one at the limit. So each instant is fitted alone. */
#pragma once

#include "predict/align.h"

struct trial;

/* The good runs that a forecast rests on, in rising order. There are two at least. */
struct basis {
    size_t count;
    const struct trial *trials[MOST_POINTS];
};

/* One process of the largest run. */
struct fitted_part {
    const struct part *part;
    struct alignment alignment;
};

/* All zeros is an empty one. It refers to the trials. */
struct forecast {
    struct basis basis;
    ARRAY(struct fitted_part) parts;
    uint64_t instants, aligned;
    bool bends;
    bool is_resident;
    double kept_share; /* of the exposed bytes: see keeping.h */
    struct trend rest; /* what the measured peaks have beyond all the above */
};

struct estimate {
    double bytes; /* the sum of the next four */
    double ledger_bytes, kept_bytes, rest_bytes, margin_bytes;
    double exposed_bytes;
    /* The highest instant of the fullest process. Either may be NULL. */
    const struct trend *trend;
    const struct phase *phase;
    size_t processes; /* whose peaks were added up */
};

struct forecast forecast_from(const struct basis *basis, const char *space);
struct estimate forecast_at(const struct forecast *forecast, double value);
void forecast_clear(struct forecast *forecast);
