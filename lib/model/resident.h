/* RAM as the kernel counted it, and GPU memory as NVML (and so nvidia-smi) counted it. These
 * figures are samples, unlike the exact counts of blocks, and they cover the whole run whatever the
 * scope. RSS counts shared pages in full. PSS divides them among the processes that share them, so
 * it can be summed over a job. docs/internals/real-memory.md explains the parts.
 *
 * A process or a job that was never sampled has no such model. */
#pragma once

#include "model/model.h"

/* The name that stands for RAM wherever the user can name a space, as in --max-peak. */
#define RESIDENT_SPACE "resident"

/* One sample of RAM use, divided into parts that add up to the total. */
struct resident_breakdown {
    uint64_t time_us;
    int64_t step;         /* or NO_STEP, which a job's sample always has */
    uint64_t total_bytes; /* a process's RSS; a job's PSS */

    uint64_t block_bytes;     /* live blocks of `host`, as far as they can be resident */
    uint64_t tensor_bytes;    /* CPU tensors, if they lie in `mmap` and not in `host` */
    uint64_t pinned_bytes;    /* pinned memory that the driver mapped, not registered blocks */
    uint64_t mapping_bytes;   /* pages of the blocks of `mmap` */
    uint64_t kept_bytes;      /* freed, but not returned to the system by malloc */
    uint64_t copied_bytes;    /* inherited through fork, and copied since */
    uint64_t inherited_bytes; /* inherited and still shared; a job counts these as the parent's */
    uint64_t other_bytes;     /* other anonymous memory: static data, stacks, malloc's headers */
    uint64_t file_bytes;      /* mapped files, including code; the kernel can drop these pages */
    uint64_t shared_bytes;    /* /dev/shm, and other shared memory */
    uint64_t unknown_bytes;   /* pages whose kind the kernel had not reported */

    uint64_t untraced_bytes;  /* the part of a job's `other_bytes` that untraced processes hold */
    uint64_t anonymous_bytes; /* the kernel's own figure, which spans several of the parts */
    uint64_t host_bytes;      /* the live bytes of `host`; not part of the total */
    uint64_t swap_bytes;      /* not part of the total either */
};

/* One process's memory on one GPU, as NVML counted it. Any size may be UNKNOWN_BYTES. */
struct resident_device {
    uint32_t ordinal;
    uint64_t peak_bytes;     /* of this process */
    uint64_t gpu_peak_bytes; /* of all processes on the GPU, while this one used it */
    /* These come from the highest reading during which the process allocated and freed nothing on
     * the GPU. The blocks and the CUDA context add up to the total. */
    uint64_t total_bytes, block_bytes, context_bytes;
};

struct resident_model {
    uint64_t peak_rss_bytes;           /* or UNKNOWN_BYTES */
    uint64_t peak_pss_bytes;           /* or UNKNOWN_BYTES */
    uint64_t work_rss_bytes;           /* the peak before its exit began, or UNKNOWN_BYTES */
    struct resident_breakdown highest; /* the sample that explains that peak */
    struct resident_breakdown last;
    /* The sample at which malloc held the most freed memory, for a long time and without using it
     * again. It is zeroed if there was none. */
    struct resident_breakdown most_kept;
    uint64_t copied_bytes;    /* the most in any sample, or 0 if PSS is unknown */
    uint64_t inherited_bytes; /* the anonymous memory that it had when it was forked, or 0 */
    bool oom_killed;
    bool lacks_pss; /* the kernel does not report shared pages, as under gVisor */
    size_t device_count;
    struct resident_device devices[MAX_SAMPLED_DEVICES];
};

/* The RAM use of one job, which runs on one machine. Any size outside the two samples may be
 * UNKNOWN_BYTES. */
struct job_resident_model {
    uint64_t peak_pss_bytes; /* of all processes at the same time */
    uint64_t work_pss_bytes; /* the same, without what processes added as they exited */
    /* If the kernel reports no PSS, `peak_pss_bytes` is a lower bound and this is an upper one. */
    uint64_t pss_bound_bytes;
    struct resident_breakdown highest; /* the sample that explains `work_pss_bytes` */
    struct resident_breakdown last;    /* the last sample in which any process was running */

    uint64_t machine_bytes;
    uint64_t cgroup_limit_bytes; /* the tightest limit of the job's cgroups; unknown if none */
    /* That limit is a memory.high, which slows the job down but kills nothing. */
    bool is_throttled;
    uint64_t cgroup_kill_limit_bytes; /* the tightest limit that is not a memory.high */
    uint64_t cgroup_peak_bytes;       /* includes the page cache, and other jobs in the cgroup */
    /* The least room that was left below resident_limit(). Pages that the kernel can drop count as
     * room. */
    uint64_t headroom_bytes;
    uint64_t oom_kills; /* of any process in the job's cgroup, while the job ran */

    uint64_t shm_size_bytes;                  /* of /dev/shm */
    uint64_t shm_start_bytes, shm_peak_bytes; /* used by any process; each file counts once */
};

/* Returns the cgroup's limit, or else the machine's memory, or UNKNOWN_BYTES. Accepts NULL. */
static inline uint64_t resident_limit(const struct job_resident_model *job)
{
    if (!job)
        return UNKNOWN_BYTES;
    return is_known(job->cgroup_limit_bytes) ? job->cgroup_limit_bytes : job->machine_bytes;
}

/* Returns the limit at which the out-of-memory killer acts, which is never a memory.high. Accepts
 * NULL. */
static inline uint64_t resident_kill_limit(const struct job_resident_model *job)
{
    if (!job)
        return UNKNOWN_BYTES;
    return is_known(job->cgroup_kill_limit_bytes) ? job->cgroup_kill_limit_bytes
                                                  : job->machine_bytes;
}

/* Whether the job's last sample was close to the limit. If the kernel kills the collector along
 * with the job, this is the only sign of the cause. Accepts NULL. */
bool died_near_limit(const struct job_resident_model *job);

/* The same test for a job that shares its cgroup with others: the cgroup came close to its limit,
 * and the job's last sample was close to the job's own peak. */
bool died_in_full_cgroup(const struct job_resident_model *job);

/* Returns the peak RAM use of all the run's processes together, or UNKNOWN_BYTES. */
static inline uint64_t job_peak_pss(const struct model *model)
{
    if (model->run.peak_pss_bytes)
        return model->run.peak_pss_bytes;
    return model->resident ? model->resident->peak_pss_bytes : UNKNOWN_BYTES;
}
