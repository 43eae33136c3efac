#include "collect/sampling/smaps_reader.h"

#include <stdlib.h>

#include "base/amounts.h"
#include "collect/members.h"
#include "collect/sampling/background_task.h"
#include "collect/sampling/shares.h"

/* Reading smaps may take 1% of the time. Unused time is saved up to a limit, for busy periods such
 * as the start of worker processes. */
#define TIME_PER_READ_TIME 100
#define FIRST_CREDIT_NS ((int64_t)(40 * NS_PER_MS))
#define MAX_CREDIT_NS ((int64_t)(100 * NS_PER_MS))

#define SHORTEST_PAUSE_NS (20 * NS_PER_MS)
#define PAUSE_PER_READ_TIME 10

/* Other jobs can begin to share the same files, and no counter shows that. So smaps is read again
 * from time to time, but only if that is quick, and for a tiny share of the time, because the
 * program's mmap() and brk() calls wait for it. */
#define SHORTEST_REFRESH_NS (2 * NS_PER_SECOND)
#define REFRESH_PER_READ_TIME 2000
#define BRIEF_READ_NS (10 * NS_PER_MS)

struct target {
    uint32_t number, pid;
    uint64_t shareable_before; /* when the batch began */
    bool has_smaps;
    struct proc_smaps smaps;
};

struct smaps_batch {
    ARRAY(struct target) targets;
};

static void read_all(void *data)
{
    struct smaps_batch *batch = data;

    for (size_t i = 0; i < batch->targets.count; i++) {
        struct target *target = &batch->targets.items[i];
        struct proc_status status;

        if (proc_read_status(target->pid, &status))
            target->shareable_before = shareable(&status);
    }
    for (size_t i = 0; i < batch->targets.count; i++) {
        struct target *target = &batch->targets.items[i];
        target->has_smaps = proc_read_smaps(target->pid, &target->smaps);
    }
}

static void free_batch(void *data)
{
    free(((struct smaps_batch *)data)->targets.items);
    free(data);
}

void smaps_reader_check(struct smaps_reader *reader)
{
    if (reader->is_running && background_task_is_done(reader->task, &reader->cost_ns)) {
        reader->is_done = true;
        reader->credit_ns -= (int64_t)reader->cost_ns;
    }
}

/* Returns NULL unless the process's smaps was read, and it is still running. */
static const struct target *target_of(const struct smaps_batch *batch,
                                      const struct tracked *process)
{
    for (size_t i = 0; i < batch->targets.count && member_is_live(process); i++) {
        const struct target *target = &batch->targets.items[i];

        if (target->number == process->ledger.number)
            return target->has_smaps ? target : NULL;
    }
    return NULL;
}

/* If one process maps a page during the batch, that page may already have been counted in full for
 * a process that was read earlier. */
static bool counts_pages_twice(const struct smaps_batch *batch, const struct collector *collector)
{
    uint64_t growth = 0, largest = 0;

    for (size_t i = 0; i < collector->processes.count; i++) {
        const struct tracked *process = collector->processes.items[i];
        const struct target *target = target_of(batch, process);

        if (target && target != batch->targets.items)
            growth += excess_of(target->smaps.file_and_shared, target->shareable_before);
        raise_to(&largest, rss_of(&process->sampled.status));
    }
    return growth > most_of(largest, sample_total(&collector->job.resident.last)) / NEGLIGIBLE_PART;
}

bool smaps_reader_apply(struct smaps_reader *reader, struct collector *collector)
{
    if (!reader->is_done)
        return false;
    reader->is_running = reader->is_done = false;
    if (counts_pages_twice(reader->batch, collector))
        return false;
    for (size_t i = 0; i < collector->processes.count; i++) {
        struct tracked *process = collector->processes.items[i];
        const struct target *target = target_of(reader->batch, process);

        if (target)
            share_take_smaps(process, &target->smaps);
    }
    return true;
}

static bool can_afford(struct smaps_reader *reader, uint64_t now_ns)
{
    if (!reader->credited_ns)
        reader->credit_ns = FIRST_CREDIT_NS;
    reader->credit_ns += (int64_t)((now_ns - reader->credited_ns) / TIME_PER_READ_TIME);
    if (reader->credit_ns > MAX_CREDIT_NS)
        reader->credit_ns = MAX_CREDIT_NS;
    reader->credited_ns = now_ns;
    return !reader->is_running && reader->credit_ns > 0 &&
           (!reader->started_ns || now_ns - reader->started_ns >=
                                       SHORTEST_PAUSE_NS + PAUSE_PER_READ_TIME * reader->cost_ns);
}

static bool is_target(const struct tracked *process, bool alone)
{
    return member_is_live(process) && process->sampled.has_our_pids &&
           share_needs_smaps(process, alone);
}

/* Copy-on-write after a fork changes no counter, so processes that share pages by a fork are always
 * due. */
static bool is_due(const struct smaps_reader *reader, const struct collector *collector, bool alone,
                   uint64_t now_ns)
{
    uint64_t refresh_ns = most_of(SHORTEST_REFRESH_NS, REFRESH_PER_READ_TIME * reader->cost_ns);
    bool refreshes = reader->cost_ns < BRIEF_READ_NS &&
                     (reader->members_changed || now_ns - reader->started_ns >= refresh_ns);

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
void smaps_reader_start_if_due(struct smaps_reader *reader, const struct collector *collector,
                               bool alone, uint64_t now_ns)
{
    if (!can_afford(reader, now_ns) || !is_due(reader, collector, alone, now_ns))
        return;
    if (!reader->task) {
        reader->batch = must_calloc(1, sizeof(*reader->batch));
        reader->task = background_task_new(read_all, free_batch, reader->batch, collector->shared);
    }
    reader->batch->targets.count = 0;
    for (size_t i = 0; i < collector->processes.count; i++) {
        const struct tracked *process = collector->processes.items[i];

        if (is_target(process, alone))
            ARRAY_PUSH(reader->batch->targets, (struct target){.number = process->ledger.number,
                                                               .pid = process->ledger.pid});
    }
    reader->is_running = true;
    reader->members_changed = false;
    reader->started_ns = now_ns;
    background_task_start(reader->task);
}

void smaps_reader_clear(struct smaps_reader *reader)
{
    background_task_free(reader->task);
}
