/* Turns stamps into microseconds since the job's start. */
#pragma once

#include "spool/clock.h"

#define RATE_SHIFT 48

struct timeline {
    struct clock_fix anchor; /* the latest; times are counted from here, so errors do not add up */
    uint64_t us_per_stamp;   /* in units of 2^-RATE_SHIFT */
    uint64_t next_tick;      /* no stamp before this has a later time than one already asked for */
};

/* Takes the rate from the first seconds only, since a suspend can later disturb the counter. */
static inline void timeline_anchor(struct timeline *timeline, struct clock_fix fix)
{
    if (fix.stamp && (!timeline->us_per_stamp || timeline->anchor.ns < 4 * NS_PER_SECOND))
        timeline->us_per_stamp = (uint64_t)(((__uint128_t)fix.ns << RATE_SHIFT) / fix.stamp / 1000);
    timeline->anchor = fix;
    timeline->next_tick = 0;
}

static inline uint64_t timeline_us(const struct timeline *timeline, uint64_t stamp)
{
    __int128_t change =
        (__int128_t)(int64_t)(stamp - timeline->anchor.stamp) * (int64_t)timeline->us_per_stamp;
    int64_t us = (int64_t)(timeline->anchor.ns / 1000 + (uint64_t)(change >> RATE_SHIFT));

    return us > 0 ? (uint64_t)us : 0;
}

/* A stamp up to which, from this one, the time stays the same. */
static inline uint64_t timeline_tick_after(const struct timeline *timeline, uint64_t stamp)
{
    const uint64_t one_us = UINT64_C(1) << RATE_SHIFT;
    uint64_t fraction = (stamp - timeline->anchor.stamp) * timeline->us_per_stamp % one_us;

    return timeline->us_per_stamp ? stamp + (one_us - fraction) / timeline->us_per_stamp : 0;
}
