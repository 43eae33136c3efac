/* Helpers such as Python's resource tracker outlive their job by a moment. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "collect/folders.h"
#include "collect/pids.h"
#include "collect/recover.h"
#include "spool/system.h"

#define LONGEST_WAIT_NS (5 * NS_PER_SECOND)

static bool first_process_has_ended(int job_fd)
{
    struct spool_job *job = map_spool_job(job_fd, false);

    if (!job)
        return false;

    bool has_ended = job->pid_namespace == sys_pid_namespace() && job->first_pid <= INT32_MAX &&
                     pid_has_ended((uint32_t)job->first_pid);
    unmap_spool_job(job);
    return has_ended;
}

void await_stragglers(const char *path, uint64_t *waited_ns)
{
    char *place;
    int folder_fd = open_spool_folder(path, &place);

    free(place);
    if (folder_fd < 0)
        return;

    int job_fd = openat(folder_fd, JOB_NAME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    close(folder_fd);
    if (job_fd < 0)
        return;
    if (sys_is_locked(job_fd) && first_process_has_ended(job_fd)) {
        for (; sys_is_locked(job_fd) && *waited_ns < LONGEST_WAIT_NS; *waited_ns += 5 * NS_PER_MS)
            sys_sleep(5 * NS_PER_MS);
    }
    close(job_fd);
}
