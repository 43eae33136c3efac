#include "spool/control.h"

#include <fcntl.h>

#include "spool/system.h"

#define SLEEP_NS (20 * NS_PER_MS)

/* A sleep that took longer than this was interrupted by SIGSTOP or a frozen cgroup. The collector
 * may have been frozen too, so the extra time does not count as its silence. */
#define LONGEST_SLEEP_NS (5 * SLEEP_NS)

void ring_doorbell(struct spool_job *job)
{
    atomic_fetch_add(&job->doorbell, 1);
    sys_futex_wake(&job->doorbell);
}

/* If the file cannot be opened, this returns false, and only a missing heartbeat can end the
 * wait. */
static bool collector_is_gone(const struct job_link *link)
{
    int fd = sys_open(link->path, O_RDONLY);

    if (fd < 0)
        return false;

    bool held = sys_is_locked(fd);
    sys_close(fd);
    return !held;
}

static enum spool_stop await_heartbeat(const struct job_link *link, struct collector_wait *waiting)
{
    struct spool_job *job = link->job;

    if (atomic_load(&job->collector_state) == COLLECTOR_FAILED)
        return SPOOL_STOP_COLLECTOR_FAILED;
    if (waiting->silence_ns >= SLEEP_NS && collector_is_gone(link))
        return SPOOL_STOP_COLLECTOR_GONE;
    if (waiting->silence_ns >= waiting->max_silence_ns || waiting->waited_ns >= waiting->max_ns)
        return SPOOL_STOP_COLLECTOR_SILENT;

    /* The heartbeat was last read before the caller checked its condition. If it has changed since,
     * the futex returns at once, so no wake-up is missed. */
    uint64_t start = system_ns();
    ring_doorbell(job);
    sys_futex_wait(&job->heartbeat, waiting->heartbeat, SLEEP_NS);

    uint64_t slept_ns = system_ns() - start;
    uint32_t heartbeat = atomic_load(&job->heartbeat);
    if (slept_ns > LONGEST_SLEEP_NS)
        slept_ns = LONGEST_SLEEP_NS;
    waiting->waited_ns += slept_ns;
    waiting->silence_ns = heartbeat == waiting->heartbeat ? waiting->silence_ns + slept_ns : 0;
    waiting->heartbeat = heartbeat;
    return SPOOL_GO_ON;
}

enum spool_stop await_collector(const struct job_link *link, struct collector_wait *waiting)
{
    atomic_store(&link->job->starved, 1);
    return await_heartbeat(link, waiting);
}

/* This does not set `starved`, which could cause a second flush just after this one has
 * returned. */
enum spool_stop flush_collector(const struct job_link *link, struct collector_wait *waiting)
{
    uint32_t ticket = atomic_fetch_add(&link->job->flushes_asked, 1) + 1;

    for (enum spool_stop trouble = SPOOL_GO_ON;; trouble = await_heartbeat(link, waiting)) {
        if ((int32_t)(atomic_load(&link->job->flushes_done) - ticket) >= 0)
            return SPOOL_GO_ON;
        if (trouble)
            return trouble;
    }
}
