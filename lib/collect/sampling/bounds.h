/* Watches the limits that the job can run into: its cgroup, the machine's memory, /dev/shm and the
 * out-of-memory killer. */
#pragma once

#include "collect/collector.h"
#include "collect/sampling/cgroup.h"

/* All zeros is the initial state. */
struct bounds {
    bool is_open;
    struct cgroup cgroup;
    uint64_t slow_due_ns;
    uint64_t kills_at_start, kills;
    uint64_t unclaimed_kills, killed_ns;
};

/* With `in_full`, it also reads the figures that are otherwise read only once a second. */
void bounds_read(struct bounds *bounds, struct collector *collector, uint64_t now_ns, bool in_full);

/* For each process that has just died without announcing it, decides whether the out-of-memory
 * killer ended it. */
void bounds_examine_deaths(struct bounds *bounds, struct collector *collector, uint64_t now_ns);

void bounds_clear(struct bounds *bounds);
