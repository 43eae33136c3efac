#include "model/resident.h"

/* Memory counts as near a limit within a sixth of it. The margin is wide because the collector, the
 * spool and the kernel's own tables count against the limit too. */
#define NEAR_LIMIT_PART 6

bool died_near_limit(const struct job_resident_model *job)
{
    uint64_t limit = resident_kill_limit(job);

    return is_known(limit) &&
           job->last.total_bytes - job->last.file_bytes >= limit - limit / NEAR_LIMIT_PART;
}

bool died_in_full_cgroup(const struct job_resident_model *job)
{
    return job && is_known(job->cgroup_limit_bytes) && !job->is_throttled &&
           job->headroom_bytes <= job->cgroup_limit_bytes / NEAR_LIMIT_PART &&
           job->last.total_bytes >= job->peak_pss_bytes - job->peak_pss_bytes / NEAR_LIMIT_PART;
}
