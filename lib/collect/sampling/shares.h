/* Turns readings into samples: a process's RSS, and its share of the job's PSS. */
#pragma once

#include "collect/collector.h"

/* If a process's shareable pages are at most its RSS divided by this number, they are not worth
 * reading smaps for. */
#define NEGLIGIBLE_PART 32

/* Applies a reading of the counters, and compares it with the ledger's current state. `alone` means
 * that the job has no other process with which this one could share pages. */
void share_take_status(struct tracked *process, const struct proc_status *status, uint64_t time_us,
                       bool alone);

/* Applies an smaps reading that was taken together with those of all other processes that share
 * pages. */
void share_take_smaps(struct tracked *process, const struct proc_smaps *smaps);

/* Applies what the process read about itself at its end. The other processes' smaps were not read
 * at that time. */
void share_take_own_readings(struct tracked *process, uint64_t time_us, bool alone);

/* Applies what the process read about itself as it began to exit. Later samples do not count as
 * part of its work. */
void share_take_exit_start(struct tracked *process, const struct proc_status *status,
                           uint64_t time_us, bool alone);

/* For kernels that keep no high-water mark: how far the process's RSS may have exceeded what the
 * job's sums included. Call it after the process's last sample. */
uint64_t share_unsampled(const struct tracked *process);

/* Whether enough of the process's memory may be shared that reading smaps would change its PSS. */
bool share_needs_smaps(const struct tracked *process, bool alone);

/* Whether the counters show a significant change since the last smaps reading. */
bool share_is_stale(const struct tracked *process);

/* Replaces `highest` if the sample explains the peak better. */
void keep_if_highest(struct resident_sample *highest, const struct resident_sample *sample);

static inline bool shares_by_fork(const struct tracked *process, bool alone)
{
    return !alone &&
           (process->ledger.resident.totals.inherited_at_fork || process->sampled.forked_children);
}
