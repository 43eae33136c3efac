/* Adds up the processes' shares to get the job's PSS at one moment. */
#pragma once

#include "collect/collector.h"

/* The largest and the sum of the peak shares of the processes that have ended since the last
 * sum. */
struct ended_shares {
    uint64_t largest, total;
};

void share_sum_up(struct collector *collector, struct ended_shares ended_shares);
