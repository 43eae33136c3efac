/* The job's PSS at one instant, from the shares of its processes. */
#pragma once

#include "collect/collector.h"

/* `departed_bytes`: the highest share of any process that has left since the last call. */
void share_sum_up(struct collector *collector, uint64_t departed_bytes);
