/* Turns stamps into microseconds since the job's start. */
#pragma once

#include "spool/clock.h"

#define RATE_SHIFT 64 /* a stamp is far shorter than a microsecond */

struct stamp_timeline {
    struct clock_point anchor; /* the latest; times count from it, so errors do not add up */
    uint64_t anchor_us;
    uint64_t us_per_stamp; /* in units of 2^-RATE_SHIFT */
};

/* The counter's rate is measured only in the first seconds, because a suspend can disturb the
 * counter later. */
static inline void timeline_anchor(struct stamp_timeline *timeline, struct clock_point point)
{
    if (point.stamp && (!timeline->us_per_stamp || timeline->anchor.ns < 4 * NS_PER_SECOND))
        timeline->us_per_stamp =
            (uint64_t)(((__uint128_t)point.ns << RATE_SHIFT) / point.stamp / 1000);
    timeline->anchor = point;
    timeline->anchor_us = point.ns / 1000;
}

static inline uint64_t timeline_us(const struct stamp_timeline *timeline, uint64_t stamp)
{
    __int128_t change =
        (__int128_t)(int64_t)(stamp - timeline->anchor.stamp) * (int64_t)timeline->us_per_stamp;
    int64_t us = (int64_t)(timeline->anchor_us + (uint64_t)(change >> RATE_SHIFT));

    return us > 0 ? (uint64_t)us : 0;
}
