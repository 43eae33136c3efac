/* Turns readings into samples: a process's RSS, and its share of the job's PSS. */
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

/* What the process read as it began to exit. Later samples are no part of its work. */
void share_take_exit_start(struct tracked *process, const struct proc_status *status,
                           uint64_t time_us, bool alone);

/* Where the kernel keeps no high-water mark: how far its RSS may have passed what the job's sums
 * had of it. Call when it has been sampled for the last time. */
uint64_t share_unsampled(const struct tracked *process);

/* Whether so much of it may be shared that a walk would change its PSS. */
bool share_needs_walks(const struct tracked *process, bool alone);

/* Whether it has changed since its last walk, as far as the counters tell. */
bool share_is_stale(const struct tracked *process);

/* Replaces `highest` if the sample explains the peak better. */
void keep_if_highest(struct resident_sample *highest, const struct resident_sample *sample);

static inline bool shares_by_fork(const struct tracked *process, bool alone)
{
    return !alone &&
           (process->ledger.resident.totals.inherited_at_fork || process->sampled.forked_children);
}
