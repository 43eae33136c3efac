/* Real memory: what the kernel and NVML counted, beside the ledger. All of it is sampled, and
 * covers the whole run whatever the scope. docs/json.md defines the figures.
 *
 * Both models are plain values with no pointer to free. A process or a job that was never sampled
 * has none. */
#pragma once

#include "model/model.h"

/* Stands for real memory where a space is named. */
#define RESIDENT_SPACE "resident"

/* Real memory at one instant. The parts add up to the total. */
struct resident_split {
    uint64_t time_us;
    int64_t step;         /* or NO_STEP, as always for a job */
    uint64_t total_bytes; /* a process's RSS; a job's PSS */

    uint64_t block_bytes;     /* live blocks of `host`, as far as they can be resident */
    uint64_t tensor_bytes;    /* PyTorch's on the CPU, where they lie in `mmap` and not in `host` */
    uint64_t pinned_bytes;    /* mapped by the driver; registered blocks stay where they lie */
    uint64_t mapping_bytes;   /* pages of the blocks of `mmap` */
    uint64_t kept_bytes;      /* freed, and kept by the allocator */
    uint64_t copied_bytes;    /* inherited through fork, and copied since */
    uint64_t inherited_bytes; /* and still shared; 0 for a job, where they are the parent's */
    uint64_t other_bytes;     /* anonymous too: static data, stacks, the allocator's headers */
    uint64_t file_bytes;      /* of mapped files, code included; the kernel can drop them */
    uint64_t shared_bytes;    /* /dev/shm, and other shared memory */
    uint64_t unknown_bytes;   /* the kernel had not told their kind */

    uint64_t untraced_bytes;  /* the part of a job's `other_bytes` that untraced processes hold */
    uint64_t anonymous_bytes; /* by the kernel's count, across several of the parts */
    uint64_t host_bytes;      /* the ledger's own level, and no part of the total */
    uint64_t swap_bytes;      /* nor is this */
};

/* One device of a process, by NVML. Any size may be UNKNOWN_BYTES. */
struct resident_device {
    uint32_t ordinal;
    uint64_t peak_bytes;     /* of this process */
    uint64_t gpu_peak_bytes; /* of all processes on the card, while this one used it */
    /* At the highest reading during which the ledger stood still. The last two add up to the first.
     */
    uint64_t total_bytes, block_bytes, context_bytes;
};

struct resident_model {
    uint64_t peak_rss_bytes;       /* or UNKNOWN_BYTES */
    uint64_t peak_pss_bytes;       /* or UNKNOWN_BYTES */
    uint64_t work_rss_bytes;       /* the peak before its exit began, or UNKNOWN_BYTES */
    struct resident_split highest; /* the sample that explains that peak */
    struct resident_split last;
    /* Where the allocator kept most for a good while, and never used it again; or all zeros. */
    struct resident_split most_kept;
    uint64_t copied_bytes;    /* the most at any sample, or 0 without PSS */
    uint64_t inherited_bytes; /* anonymous memory at its fork, or 0 */
    bool oom_killed;
    bool lacks_pss; /* the kernel did not say which pages it shares, as gVisor's does not */
    size_t device_count;
    struct resident_device devices[MAX_SAMPLED_DEVICES];
};

/* One job, and so one machine. Any size outside the splits may be UNKNOWN_BYTES. */
struct job_resident_model {
    uint64_t peak_pss_bytes; /* of all processes at one instant */
    uint64_t work_pss_bytes; /* without what processes added as they exited */
    /* Where the kernel gives no PSS, the peak is a lower bound and this an upper one. */
    uint64_t pss_bound_bytes;
    struct resident_split highest; /* the sample that explains the peak of the work */
    struct resident_split last;    /* while any process ran */

    uint64_t machine_bytes;
    uint64_t cgroup_limit_bytes; /* the tightest around the job; unknown if there is none */
    bool is_throttled; /* that limit is a memory.high, which slows the job down and kills nothing */
    uint64_t cgroup_kill_limit_bytes; /* the tightest that is no memory.high */
    uint64_t cgroup_peak_bytes;       /* its usage, with the page cache and with other jobs in it */
    /* The least that was left below resident_limit(), counting nothing that the kernel can drop. */
    uint64_t headroom_bytes;
    uint64_t oom_kills; /* in its cgroup while it ran, of any process */

    uint64_t shm_size_bytes;                  /* of /dev/shm */
    uint64_t shm_start_bytes, shm_peak_bytes; /* in use by anyone, each file once */
};

/* The cgroup's limit, or else the machine's memory, or UNKNOWN_BYTES. Takes NULL too. */
static inline uint64_t resident_limit(const struct job_resident_model *job)
{
    if (!job)
        return UNKNOWN_BYTES;
    return is_known(job->cgroup_limit_bytes) ? job->cgroup_limit_bytes : job->machine_bytes;
}

/* The same, but never a memory.high: where the out-of-memory killer acts. Takes NULL too. */
static inline uint64_t resident_kill_limit(const struct job_resident_model *job)
{
    if (!job)
        return UNKNOWN_BYTES;
    return is_known(job->cgroup_kill_limit_bytes) ? job->cgroup_kill_limit_bytes
                                                  : job->machine_bytes;
}

/* Whether the last sample was close to the limit. A kill that takes the collector too leaves no
 * other sign of its cause. Takes NULL too. */
bool died_near_limit(const struct job_resident_model *job);

/* The same for a task that shares its cgroup: that came close to the limit, and the task was still
 * close to its own peak. */
bool died_in_full_cgroup(const struct job_resident_model *job);

/* Of all the run's processes, or UNKNOWN_BYTES. */
static inline uint64_t job_peak_pss(const struct model *model)
{
    if (model->run.peak_pss_bytes)
        return model->run.peak_pss_bytes;
    return model->resident ? model->resident->peak_pss_bytes : UNKNOWN_BYTES;
}

/* These take NULL too. */
void resident_model_free(struct resident_model *resident);
void job_resident_model_free(struct job_resident_model *resident);
