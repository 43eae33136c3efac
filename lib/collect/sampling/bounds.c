#include "collect/sampling/bounds.h"

#include <stdlib.h>
#include <sys/statvfs.h>

#include "base/amounts.h"
#include "collect/family/family.h"
#include "collect/members.h"
#include "collect/sampling/proc.h"

#define SLOW_READINGS_NS NS_PER_SECOND

/* A victim is seen dead only once its pages are freed, which takes longer for a large process. A
 * kill that is older than this had another victim. */
#define DYING_NS (2 * NS_PER_SECOND)
#define DYING_NS_PER_BYTE 1

static void read_kills(struct bounds *bounds, struct job_resident_totals *totals, uint64_t now_ns)
{
    uint64_t kills;

    if (!cgroup_oom_kills(&bounds->cgroup, &kills) &&
        (totals->cgroup_peak || !read_fields(open_formatted("/proc/vmstat"),
                                             &(struct proc_field){"oom_kill ", &kills}, 1)))
        return;
    if (!totals->oom_kills_plus_1)
        bounds->kills_at_start = bounds->kills = kills;
    if (kills > bounds->kills) {
        if (now_ns - bounds->killed_ns > DYING_NS)
            bounds->unclaimed_kills = 0;
        bounds->unclaimed_kills += kills - bounds->kills;
        bounds->kills = kills;
        bounds->killed_ns = now_ns;
    }
    totals->oom_kills_plus_1 = bounds->kills - bounds->kills_at_start + 1;
}

/* Some containers show their limit as the machine's memory. */
static uint64_t limit_or_zero(uint64_t limit, uint64_t machine)
{
    return limit != UINT64_MAX && (limit <= machine || !machine) ? limit : 0;
}

static void read_limit(struct bounds *bounds, struct job_resident_totals *totals)
{
    uint64_t machine = 0, available = 0;
    struct cgroup_limits limits = cgroup_limits(&bounds->cgroup);
    const struct proc_field fields[] = {{"MemAvailable:", &available}, {"MemTotal:", &machine}};
    bool has_available = read_fields(open_formatted("/proc/meminfo"), fields, COUNT_OF(fields));

    totals->cgroup_limit = limit_or_zero(limits.tightest, machine);
    totals->is_throttled = totals->cgroup_limit && limits.tightest < limits.killing;
    totals->cgroup_kill_limit = totals->is_throttled ? limit_or_zero(limits.killing, machine) : 0;
    raise_to(&totals->machine, machine);
    if (totals->cgroup_limit)
        raise_to(&totals->most_held, cgroup_held(&bounds->cgroup));
    else if (has_available)
        raise_to(&totals->most_held, excess_of(machine, available));
}

static void read_shm(struct job_resident_totals *totals)
{
    struct statvfs shm;

    if (statvfs("/dev/shm", &shm) != 0)
        return;

    uint64_t used = excess_of(shm.f_blocks, shm.f_bfree) * shm.f_frsize;
    if (!totals->shm_size)
        totals->shm_start = used;
    totals->shm_size = shm.f_blocks * shm.f_frsize;
    raise_to(&totals->shm_peak, used);
}

static void open_cgroup(struct bounds *bounds, struct collector *collector)
{
    const char *named = getenv("MEMTRACE_CGROUP");

    bounds->is_open = true;
    if (named && *named == '/')
        bounds->cgroup = cgroup_at(named);
    if (bounds->cgroup.folder)
        return;
    bounds->cgroup = cgroup_of("/proc/self");
    if (named && *named && collector->processes.count && !collector->processes.items[0]->ended)
        write_notice(collector, collector->processes.items[0], false,
                     "MEMTRACE_CGROUP was ignored. Set it to the full path of a memory cgroup, "
                     "such as a folder under /sys/fs/cgroup.");
}

void bounds_read(struct bounds *bounds, struct collector *collector, uint64_t now_ns, bool in_full)
{
    struct job_resident_totals *totals = &collector->job.resident.totals;
    bool is_slow_due = in_full || now_ns >= bounds->slow_due_ns;

    if (!bounds->is_open)
        open_cgroup(bounds, collector);
    if (is_slow_due)
        read_limit(bounds, totals);
    raise_to(&totals->cgroup_peak, cgroup_usage(&bounds->cgroup));
    read_shm(totals);
    if (is_slow_due) {
        read_kills(bounds, totals, now_ns);
        bounds->slow_due_ns = now_ns + SLOW_READINGS_NS;
    }
}

/* The out-of-memory killer chooses the largest process first. */
static struct tracked *largest_unexamined(const struct collector *collector)
{
    struct tracked *largest = NULL;

    for (size_t i = 0; i < collector->processes.count; i++) {
        struct tracked *process = collector->processes.items[i];

        if (process->dead_stamp && !process->sampled.death_examined &&
            member_ending(process) == ENDING_NONE && family_may_be_oom_victim(collector, process) &&
            (!largest || rss_of(&process->sampled.status) > rss_of(&largest->sampled.status)))
            largest = process;
    }
    return largest;
}

void bounds_examine_deaths(struct bounds *bounds, struct collector *collector, uint64_t now_ns)
{
    struct tracked *process = largest_unexamined(collector);

    if (process)
        bounds_read(bounds, collector, now_ns, true);
    for (; process; process = largest_unexamined(collector)) {
        uint64_t dying_ns = DYING_NS + DYING_NS_PER_BYTE * rss_of(&process->sampled.status);

        process->sampled.death_examined = true;
        if (bounds->unclaimed_kills && now_ns - bounds->killed_ns <= dying_ns) {
            bounds->unclaimed_kills--;
            process->ledger.resident.totals.oom_killed = true;
        }
    }
}

void bounds_clear(struct bounds *bounds)
{
    cgroup_clear(&bounds->cgroup);
}
