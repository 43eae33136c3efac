/* Turns readings into samples: a process's RSS and PSS, and the job's PSS at one instant. */
#pragma once

#include "collect/collector.h"

/* Up to this part of its RSS, a process's shareable pages are not worth a walk. */
#define NEGLIGIBLE_PART 32

/* Takes in a reading of the counters, beside the ledger as it stands. `alone`: the job has no other
 * process with which it could share pages. */
void share_take_status(struct tracked *process, const struct proc_status *status, uint64_t time_us,
                       bool alone);

/* A walk that was one of a sweep over all processes that share pages. */
void share_take_walk(struct tracked *process, const struct proc_walk *walk);

/* What the process read at its end, when no other was walked. */
void share_take_own_readings(struct tracked *process, uint64_t time_us, bool alone);

/* Whether so much of it may be shared that a walk would change its PSS. */
bool share_needs_walks(const struct tracked *process, bool alone);

/* Whether it has changed since its last walk, as far as the counters tell. */
bool share_is_stale(const struct tracked *process);

/* `departed_bytes`: the highest share of any process that has left since the last call. */
void share_sum_up(struct collector *collector, uint64_t departed_bytes);

static inline bool shares_by_fork(const struct tracked *process, bool alone)
{
    return !alone &&
           (process->ledger.resident.totals.inherited_at_fork || process->sampled.forked_children);
}
