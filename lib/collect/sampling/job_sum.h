/* The job's PSS at one instant, from the shares of its processes. */
#pragma once

#include "collect/collector.h"

/* The highest shares of the processes that have left since the last sum. */
struct departures {
    uint64_t largest, total;
};

void share_sum_up(struct collector *collector, struct departures departures);
