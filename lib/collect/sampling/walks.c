#include "collect/sampling/walks.h"

#include <stdlib.h>

#include "base/amounts.h"
#include "collect/members.h"
#include "collect/sampling/background_task.h"
#include "collect/sampling/shares.h"

/* Reading smaps may take 1% of the time. Unused time is saved up to a limit, for busy periods such
 * as the start of worker processes. */
#define TIME_PER_WALK_TIME 100
#define FIRST_CREDIT_NS ((int64_t)(40 * NS_PER_MS))
#define MOST_CREDIT_NS ((int64_t)(100 * NS_PER_MS))

#define SHORTEST_PAUSE_NS (20 * NS_PER_MS)
#define PAUSE_PER_WALK_TIME 10

/* Other jobs can begin to share the same files, and no counter shows that. So smaps is read again
 * from time to time, but only if that is quick, and for a tiny share of the time, because the
 * program's mmap() and brk() calls wait for it. */
#define SHORTEST_REFRESH_NS (2 * NS_PER_SECOND)
#define REFRESH_PER_WALK_TIME 2000
#define BRIEF_WALK_NS (10 * NS_PER_MS)

struct target {
    uint32_t number, pid;
    uint64_t shareable_before; /* when the batch began */
    bool is_walked;
    struct proc_walk walk;
};

struct sweep {
    ARRAY(struct target) targets;
};

static void walk_all(void *data)
{
    struct sweep *sweep = data;

    for (size_t i = 0; i < sweep->targets.count; i++) {
        struct target *target = &sweep->targets.items[i];
        struct proc_status status;

        if (proc_read_status(target->pid, &status))
            target->shareable_before = shareable(&status);
    }
    for (size_t i = 0; i < sweep->targets.count; i++) {
        struct target *target = &sweep->targets.items[i];
        target->is_walked = proc_walk(target->pid, &target->walk);
    }
}

static void free_sweep(void *data)
{
    free(((struct sweep *)data)->targets.items);
    free(data);
}

void walks_look(struct walks *walks)
{
    if (walks->is_out && background_task_is_back(walks->background_task, &walks->cost_ns)) {
        walks->is_back = true;
        walks->credit_ns -= (int64_t)walks->cost_ns;
    }
}

/* Returns NULL unless the process's smaps was read, and it is still running. */
static const struct target *target_of(const struct sweep *sweep, const struct tracked *process)
{
    for (size_t i = 0; i < sweep->targets.count && member_is_live(process); i++) {
        const struct target *target = &sweep->targets.items[i];

        if (target->number == process->ledger.number)
            return target->is_walked ? target : NULL;
    }
    return NULL;
}

/* If one process maps a page during the batch, that page may already have been counted in full for
 * a process that was read earlier. */
static bool counts_pages_twice(const struct sweep *sweep, const struct collector *collector)
{
    uint64_t growth = 0, largest = 0;

    for (size_t i = 0; i < collector->processes.count; i++) {
        const struct tracked *process = collector->processes.items[i];
        const struct target *target = target_of(sweep, process);

        if (target && target != sweep->targets.items)
            growth += excess_of(target->walk.file_and_shared, target->shareable_before);
        raise_to(&largest, rss_of(&process->sampled.status));
    }
    return growth > most_of(largest, sample_total(&collector->job.resident.last)) / NEGLIGIBLE_PART;
}

bool walks_take_results(struct walks *walks, struct collector *collector)
{
    if (!walks->is_back)
        return false;
    walks->is_out = walks->is_back = false;
    if (counts_pages_twice(walks->sweep, collector))
        return false;
    for (size_t i = 0; i < collector->processes.count; i++) {
        struct tracked *process = collector->processes.items[i];
        const struct target *target = target_of(walks->sweep, process);

        if (target)
            share_take_walk(process, &target->walk);
    }
    return true;
}

static bool can_afford(struct walks *walks, uint64_t now_ns)
{
    if (!walks->credited_ns)
        walks->credit_ns = FIRST_CREDIT_NS;
    walks->credit_ns += (int64_t)((now_ns - walks->credited_ns) / TIME_PER_WALK_TIME);
    if (walks->credit_ns > MOST_CREDIT_NS)
        walks->credit_ns = MOST_CREDIT_NS;
    walks->credited_ns = now_ns;
    return !walks->is_out && walks->credit_ns > 0 &&
           (!walks->sent_ns ||
            now_ns - walks->sent_ns >= SHORTEST_PAUSE_NS + PAUSE_PER_WALK_TIME * walks->cost_ns);
}

static bool is_target(const struct tracked *process, bool alone)
{
    return member_is_live(process) && process->sampled.has_our_pids &&
           share_needs_walks(process, alone);
}

/* Copy-on-write after a fork changes no counter, so processes that share pages by a fork are always
 * due. */
static bool is_due(const struct walks *walks, const struct collector *collector, bool alone,
                   uint64_t now_ns)
{
    uint64_t refresh_ns = most_of(SHORTEST_REFRESH_NS, REFRESH_PER_WALK_TIME * walks->cost_ns);
    bool refreshes = walks->cost_ns < BRIEF_WALK_NS &&
                     (walks->members_changed || now_ns - walks->sent_ns >= refresh_ns);

    for (size_t i = 0; i < collector->processes.count; i++) {
        const struct tracked *process = collector->processes.items[i];

        if (is_target(process, alone) &&
            (refreshes || shares_by_fork(process, alone) || share_is_stale(process)))
            return true;
    }
    return false;
}

/* One process's new mapping changes the others' shares, so either all processes are read or
 * none. */
void walks_send_if_due(struct walks *walks, const struct collector *collector, bool alone,
                       uint64_t now_ns)
{
    if (!can_afford(walks, now_ns) || !is_due(walks, collector, alone, now_ns))
        return;
    if (!walks->background_task) {
        walks->sweep = must_calloc(1, sizeof(*walks->sweep));
        walks->background_task =
            background_task_new(walk_all, free_sweep, walks->sweep, collector->shared);
    }
    walks->sweep->targets.count = 0;
    for (size_t i = 0; i < collector->processes.count; i++) {
        const struct tracked *process = collector->processes.items[i];

        if (is_target(process, alone))
            ARRAY_PUSH(walks->sweep->targets, (struct target){.number = process->ledger.number,
                                                              .pid = process->ledger.pid});
    }
    walks->is_out = true;
    walks->members_changed = false;
    walks->sent_ns = now_ns;
    background_task_send(walks->background_task);
}

void walks_clear(struct walks *walks)
{
    background_task_free(walks->background_task);
}
