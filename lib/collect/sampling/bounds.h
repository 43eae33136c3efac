/* What the job can run into: its cgroup, the machine's memory, /dev/shm, the out-of-memory killer.
 */
#pragma once

#include "collect/collector.h"
#include "collect/sampling/cgroup.h"

/* All zeros is a new one. */
struct bounds {
    bool is_open;
    struct cgroup cgroup;
    uint64_t slow_due_ns;
    uint64_t kills_at_start, kills;
    uint64_t unclaimed_kills, killed_ns;
};

/* `in_full`: also what is read only once a second. */
void bounds_read(struct bounds *bounds, struct collector *collector, uint64_t now_ns, bool in_full);

/* Says of each process that has just died without a word whether it was the killer's doing. */
void bounds_examine_deaths(struct bounds *bounds, struct collector *collector, uint64_t now_ns);

void bounds_clear(struct bounds *bounds);
