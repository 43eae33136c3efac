/* Estimates the time for a thread in seccomp's strict mode, where only the coarse clock can be
 * read. */
#include "spool/clock.h"

#include "base/amounts.h"
#include "spool/system_filters.h"

#define RATE_BITS 24

atomic_bool may_need_estimates;

/* Readings of the clocks that were taken together, and the counter's rate. */
static uint64_t monotonic_ns, raw_ns, counter, ticks_per_ns;

static uint64_t read_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

void prepare_estimates(const struct spool_clock *clock)
{
    if (atomic_load(&may_need_estimates))
        return;
    counter = read_counter();
    raw_ns = raw_clock_ns();
    monotonic_ns = read_ns(CLOCK_MONOTONIC);
    ticks_per_ns = (uint64_t)(((unsigned __int128)(counter - clock->origin) << RATE_BITS) /
                              most_of(raw_ns - clock->origin_ns, 1));
    atomic_store(&may_need_estimates, true);
}

/* The estimate errs on the early side, because the collector postpones an event whose stamp lies in
 * the future. */
bool estimate_reading(bool of_counter, uint64_t *reading)
{
    if (!filters_are_strict())
        return false;

    uint64_t elapsed = excess_of(read_ns(CLOCK_MONOTONIC_COARSE), monotonic_ns);
    elapsed -= elapsed / 1024;
    *reading = of_counter
                   ? counter + (uint64_t)((unsigned __int128)elapsed * ticks_per_ns >> RATE_BITS)
                   : raw_ns + elapsed;
    return true;
}
