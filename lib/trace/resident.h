/* The collector's samples of RAM and GPU memory, which are part of the ledger. Like the ledger's
 * totals, they cover the whole run. 0 stands for unknown. The order of each struct's numbers is
 * part of the trace format, so new ones go last. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct buffer;
struct cursor;

#define MAX_SAMPLED_DEVICES 16

/* A process's RSS, or a job's PSS, at one time. */
struct resident_sample {
    uint64_t time_us;
    uint64_t anonymous, file, shared, swapped;
    uint64_t host; /* the ledger's live bytes of the host space */
    /* Parts of `anonymous`. */
    uint64_t blocks, mappings, kept, copied, inherited;
    uint64_t tensors; /* PyTorch's tensors, if they are not blocks of `host` */
    uint64_t unknown; /* pages of unknown kind, which may not be anonymous */
    uint64_t pinned;
    /* A part of `shared`. */
    uint64_t pinned_shared;
    uint64_t untraced; /* the job's anonymous bytes that lie in none of the parts above */
};

struct resident_totals {
    uint64_t peak_rss, peak_pss;
    uint64_t most_copied, inherited_at_fork;
    uint64_t oom_killed;
    uint64_t work_rss; /* the peak when it began to exit, or 0 if that was not seen */
    uint64_t lacks_pss;
};

/* One GPU's memory, as NVML reports it. */
struct resident_gpu {
    uint64_t space;
    uint64_t peak, gpu_peak;
    uint64_t steady, steady_blocks; /* the highest steady reading, and the ledger's part of it */
};

struct resident {
    struct resident_totals totals;
    struct resident_sample highest, last, most_kept;
    size_t gpu_count;
    struct resident_gpu gpus[MAX_SAMPLED_DEVICES];
};

struct job_resident_totals {
    uint64_t peak_pss;
    uint64_t machine, cgroup_limit, cgroup_peak;
    uint64_t most_held; /* the most that counted against the limit and could not be reclaimed */
    uint64_t oom_kills_plus_1;
    uint64_t shm_size, shm_start, shm_peak;
    uint64_t work_pss; /* the peak without what processes added as they exited */
    /* `is_throttled` says that `cgroup_limit` is a memory.high. Only then is the limit at which the
     * kernel kills given separately. */
    uint64_t is_throttled, cgroup_kill_limit;
    /* Where the kernel gives neither PSS nor a high-water mark: the highest sum of RSS, and the
     * most that a process may have added between two samples. */
    uint64_t most_rss, most_unsampled;
};

struct job_resident {
    struct job_resident_totals totals;
    struct resident_sample highest, last;
};

static inline uint64_t sample_total(const struct resident_sample *sample)
{
    return sample->anonymous + sample->file + sample->shared;
}

/* Reduces the parts until they fit in the totals. Returns what is left of `anonymous`. */
uint64_t sample_fit_parts(struct resident_sample *sample);

void put_resident_state(struct buffer *buffer, const struct resident *resident);
void get_resident_state(struct cursor *cursor, struct resident *resident);
void put_job_resident_state(struct buffer *buffer, const struct job_resident *resident);
void get_job_resident_state(struct cursor *cursor, struct job_resident *resident);
