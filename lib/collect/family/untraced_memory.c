/* Samples the RAM of descendants that are not traced. docs/internals/collector.md says what is
 * read. */

#include <stdlib.h>
#include <unistd.h>

#include "collect/family/state.h"
#include "collect/liveness.h"
#include "collect/sampling/background_task.h"
#include "spool/system.h"

#define SHORTEST_PAUSE_NS (5 * NS_PER_MS)
#define PAUSE_PER_READING_TIME 100
#define LONGEST_PAUSE_NS NS_PER_SECOND

/* Reading smaps blocks the process's mmap() calls, so it is not done for a process that is new or
 * small. */
#define MIN_AGE_FOR_SMAPS_NS (30 * NS_PER_MS)
#define MIN_SIZE_FOR_SMAPS (4 * MIB)
#define SHORTEST_SMAPS_PAUSE_NS (50 * NS_PER_MS)

/* The kernel's counts of pages are approximate. */
#define COUNTER_ERROR (2 * MIB)

/* Upper bounds on the bytes that one page fault brings in, and that a CPU can fill in a
 * microsecond. */
#define LARGEST_FAULT (2 * MIB)
#define MAX_BYTES_PER_US (32 << 10)
#define TICK_US 10000

struct smaps_target {
    uint32_t pid;
    bool is_fork, has_smaps;
    struct proc_smaps smaps;
};

struct smaps_targets {
    ARRAY(struct smaps_target) targets;
};

static void read_all(void *data)
{
    struct smaps_targets *list = data;

    for (size_t i = 0; i < list->targets.count; i++) {
        struct smaps_target *target = &list->targets.items[i];
        target->has_smaps = proc_read_smaps(target->pid, &target->smaps);
    }
}

static void free_targets(void *data)
{
    free(((struct smaps_targets *)data)->targets.items);
    free(data);
}

static void apply_smaps(struct family *family, uint64_t now_ns)
{
    struct untraced_smaps *reader = &family->smaps_reader;
    uint64_t cost_ns;

    if (!reader->is_running || !background_task_is_done(reader->task, &cost_ns))
        return;
    reader->is_running = false;
    reader->due_ns = now_ns + most_of(PAUSE_PER_READING_TIME * cost_ns, SHORTEST_SMAPS_PAUSE_NS);
    for (size_t i = 0; i < reader->list->targets.count; i++) {
        const struct smaps_target *target = &reader->list->targets.items[i];
        struct descendant *descendant = descendant_with(family, target->pid);

        if (descendant && target->has_smaps && target->is_fork == descendant->is_fork) {
            descendant->has_smaps = true;
            descendant->smaps = target->smaps;
        }
    }
}

static bool needs_smaps(const struct descendant *descendant, uint64_t now_ns)
{
    const struct proc_status *status = &descendant->status;

    return descendant->is_read && !has_ended(descendant) && !status->lacks_pss &&
           now_ns - descendant->first_read_ns >= MIN_AGE_FOR_SMAPS_NS &&
           (descendant->is_fork ? rss_of(status) : shareable(status)) >= MIN_SIZE_FOR_SMAPS;
}

static void start_smaps(struct collector *collector, uint64_t now_ns)
{
    struct family *family = collector->family;
    struct untraced_smaps *reader = &family->smaps_reader;

    if (reader->is_running || now_ns < reader->due_ns)
        return;
    if (!reader->task) {
        reader->list = must_calloc(1, sizeof(*reader->list));
        reader->task = background_task_new(read_all, free_targets, reader->list, collector->shared);
    }
    reader->list->targets.count = 0;
    for (size_t i = 0; i < family->descendants.count; i++) {
        const struct descendant *descendant = &family->descendants.items[i];

        if (needs_smaps(descendant, now_ns))
            ARRAY_PUSH(reader->list->targets,
                       (struct smaps_target){.pid = descendant->record.pid,
                                             .is_fork = descendant->is_fork});
    }
    reader->is_running = reader->list->targets.count > 0;
    if (reader->is_running)
        background_task_start(reader->task);
}

void untraced_smaps_clear(struct untraced_smaps *reader)
{
    background_task_free(reader->task);
}

/* Whether the process has not called exec since its fork. Where the kernel gives no flags, that is
 * inferred from its having its parent's name and size. */
static bool is_fork(const struct descendant *known, const struct proc_stat *stat)
{
    struct proc_stat parent;

    if (stat->flags)
        return stat->flags & TASK_IS_FORK;
    return proc_read_stat(stat->ppid, &parent) && strcmp(parent.name, stat->name) == 0 &&
           (parent.mapped_bytes == stat->mapped_bytes || !known->usage_at_exec.peak_kib);
}

/* If the process calls exec after a large peak, its entry keeps the command that had the peak. */
static void read_command(struct family *family, struct descendant *descendant,
                         const struct proc_stat *stat)
{
    if (strcmp(descendant->name, stat->name) == 0 ||
        (untraced_is_loss(&descendant->record) && descendant->record.command_size &&
         descendant->status.high_water < descendant->record.peak_bytes) ||
        !proc_read_words(descendant->record.pid, "cmdline", &family->words) || !family->words.size)
        return;
    memcpy(descendant->name, stat->name, sizeof(descendant->name));
    untraced_set_command(&descendant->record, (char *)family->words.bytes, family->words.size);
}

/* The anonymous memory that a forked process shares with its parent, whose share already counts it
 * in full. A vfork child shares all of it, although smaps shows those pages as its own. */
static uint64_t inherited_bytes(const struct collector *collector,
                                const struct descendant *descendant, const struct proc_stat *stat)
{
    const struct proc_smaps *smaps = &descendant->smaps;
    struct proc_status parent;

    if (!descendant->is_fork)
        return 0;
    if ((!living_member(collector, stat->ppid) &&
         !descendant_with(collector->family, stat->ppid)) ||
        !proc_read_status(stat->ppid, &parent))
        return descendant->has_smaps ? excess_of(smaps->anonymous, smaps->pss_anonymous)
                                     : descendant->anonymous_at_first;
    if (descendant->has_smaps && smaps->private_anonymous < smaps->anonymous)
        return smaps->anonymous - smaps->private_anonymous;
    return parent.anonymous;
}

static void take_status(const struct collector *collector, struct descendant *descendant,
                        const struct proc_stat *stat)
{
    const struct proc_status *status = &descendant->status;
    const struct proc_smaps *smaps = &descendant->smaps;
    struct resident_sample share = {
        .time_us = collector->timeline.anchor_us,
        .anonymous = excess_of(status->anonymous, inherited_bytes(collector, descendant, stat)),
    };

    if (descendant->has_smaps) {
        share.shared = least_of(status->shared, smaps->pss_shared);
        share.file = least_of(shareable(status) - share.shared, smaps->pss_file);
    }
    descendant->share_before = sample_total(&descendant->share);
    descendant->share = share;
    descendant->share_at_last = sample_total(&share);
    if (descendant->is_fork) {
        raise_to(&descendant->record.peak_bytes, sample_total(&share));
        return;
    }
    if (status->high_water > descendant->high_water)
        raise_to(&descendant->passed_bytes,
                 sample_total(&share) + excess_of(status->high_water, rss_of(status)));
    descendant->high_water = status->high_water;
    raise_to(&descendant->record.peak_bytes, status->high_water);
}

static void read_descendant(struct collector *collector, struct descendant *descendant)
{
    struct family *family = collector->family;
    uint32_t pid = descendant->record.pid;
    struct proc_stat stat;

    if (!family->can_read_proc || !proc_read_stat(pid, &stat)) {
        if (pid_has_ended(pid))
            descendant_end(collector, descendant);
        else
            descendant->record.flags |= UNTRACED_IS_UNWATCHED;
        return;
    }
    if (stat_has_ended(&stat) ||
        (descendant->is_read && stat.start_ticks != descendant->start_ticks) ||
        is_own_tool(stat.name)) {
        /* `memtrace report` starts as memtrace, and then takes the name memtrace-report. */
        if (is_own_tool(stat.name) &&
            strcmp(untraced_program(&descendant->record), "memtrace") == 0)
            untraced_set_command(&descendant->record, stat.name, strlen(stat.name) + 1);
        descendant_end(collector, descendant);
        return;
    }

    bool is_forked = is_fork(descendant, &stat);
    bool awaits_exec = is_forked && descendant->usage_at_exec.peak_kib;
    struct proc_status status;
    if (awaits_exec || !proc_read_status(pid, &status)) {
        descendant->share = (struct resident_sample){0};
        return;
    }
    descendant->status = status;
    if (!descendant->is_read || is_forked != descendant->is_fork) {
        descendant->is_read = true;
        descendant->has_smaps = false;
        descendant->is_fork = is_forked;
        descendant->is_fork_of_traced = is_forked && living_member(collector, stat.ppid);
        descendant->name[0] = '\0';
        descendant->start_ticks = stat.start_ticks;
        descendant->first_read_ns = poll_time_ns(collector);
        descendant->anonymous_at_first = status.anonymous;
    }
    descendant->faults = stat.faults;
    read_command(family, descendant, &stat);
    take_status(collector, descendant, &stat);
}

void untraced_read(struct collector *collector, bool at_once)
{
    struct family *family = collector->family;
    uint64_t now_ns = poll_time_ns(collector);

    if (!family->descendants.count || (!at_once && now_ns < family->reading_due_ns))
        return;

    uint64_t start_ns = system_ns(), start_cpu_ns = thread_cpu_ns();
    apply_smaps(family, now_ns);
    for (size_t i = 0; i < family->descendants.count; i++) {
        struct descendant *descendant = &family->descendants.items[i];

        /* Until the announced exec has happened, the pid still belongs to a traced process. */
        if (!has_ended(descendant) && !living_member(collector, descendant->record.pid))
            read_descendant(collector, descendant);
    }
    start_smaps(collector, now_ns);

    uint64_t cost_ns = least_of(thread_cpu_ns() - start_cpu_ns, system_ns() - start_ns);
    family->reading_due_ns =
        now_ns +
        least_of(most_of(PAUSE_PER_READING_TIME * cost_ns, SHORTEST_PAUSE_NS), LONGEST_PAUSE_NS);
}

static void raise_peak(struct descendant *descendant, uint64_t bytes)
{
    uint64_t of_others = excess_of(rss_of(&descendant->status), descendant->share_at_last);

    if (bytes <= descendant->record.peak_bytes)
        return;
    descendant->record.peak_bytes = bytes;
    raise_to(&descendant->passed_bytes, excess_of(bytes, of_others));
}

/* The peak that wait() gives is the highest among the process and all the descendants that it has
 * waited for. So it may belong to its largest descendant. */
static void take_exact_peak(struct family *family, struct descendant *descendant, uint64_t bytes)
{
    struct descendant *largest = descendant_with(family, descendant->largest_pid);

    if (descendant->largest_bytes <= descendant->record.peak_bytes)
        raise_peak(descendant, bytes);
    else if (largest && has_ended(largest))
        raise_peak(largest, bytes);
}

/* Estimates the peak from the page faults since the last sample, assuming that each brought in as
 * much as the earlier ones did on average. */
static void estimate_peak(struct descendant *descendant, struct family_usage usage, uint64_t most)
{
    const struct family_usage *at_exec = &descendant->usage_at_exec;
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE), rss = rss_of(&descendant->status);
    uint64_t faults = excess_of(usage.faults, most_of(descendant->faults, at_exec->faults));
    uint64_t earlier = excess_of(descendant->faults, at_exec->faults);
    uint64_t each = earlier ? least_of(descendant->status.anonymous / earlier, LARGEST_FAULT) : 0;
    uint64_t estimate = least_of(most, rss + faults * most_of(each, page));

    if (!descendant->is_read) {
        uint64_t cpu_us = excess_of(usage.cpu_us, at_exec->cpu_us);

        /* gVisor counts no faults, and time only in ticks. */
        most = least_of(most, (cpu_us + (usage.faults ? 0 : TICK_US)) * MAX_BYTES_PER_US);
        if (usage.faults)
            most = least_of(most, faults * LARGEST_FAULT);
        descendant->possible_bytes = most;
    }
    if (estimate > descendant->record.peak_bytes + descendant->record.peak_bytes / 50) {
        descendant->record.flags |= UNTRACED_IS_ESTIMATED;
        raise_peak(descendant, estimate);
    }
}

void untraced_take_usage(struct family *family, struct descendant *descendant,
                         struct family_usage usage)
{
    uint64_t peak = (uint64_t)usage.peak_kib << 10;
    uint64_t inherited = (uint64_t)descendant->usage_at_exec.peak_kib << 10;

    if (!peak || descendant->has_traced_descendant || descendant->is_fork)
        return;
    descendant->record.flags &= ~(uint32_t)UNTRACED_IS_UNWATCHED;
    if (inherited && peak > inherited + COUNTER_ERROR)
        take_exact_peak(family, descendant, peak);
    else if (!descendant->largest_pid)
        estimate_peak(descendant, usage, peak);
}

static uint64_t traced_bytes(const struct collector *collector)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < collector->processes.count; i++) {
        const struct sampled *sampled = &collector->processes.items[i]->sampled;
        bytes += sampled->is_finished ? 0 : sample_total(&sampled->share);
    }
    return bytes;
}

static uint64_t held_throughout(const struct descendant *descendant)
{
    return least_of(sample_total(&descendant->share), descendant->share_before);
}

/* As for traced processes, a peak between two samples is added to what the other processes held at
 * both samples. */
void untraced_raise_peaks(struct collector *collector)
{
    struct family *family = collector->family;
    struct job_resident_totals *totals = &collector->job.resident.totals;
    uint64_t traced = traced_bytes(collector), held = least_of(traced, family->traced_bytes);

    family->traced_bytes = traced;
    for (size_t i = 0; i < family->descendants.count; i++)
        held += held_throughout(&family->descendants.items[i]);
    for (size_t i = 0; i < family->descendants.count; i++) {
        struct descendant *descendant = &family->descendants.items[i];

        if (!has_ended(descendant) || descendant->others_bytes == UINT64_MAX)
            descendant->others_bytes = held - held_throughout(descendant);
        if (descendant->passed_bytes) {
            raise_to(&totals->peak_pss, descendant->others_bytes + descendant->passed_bytes);
            raise_to(&totals->work_pss, descendant->others_bytes + descendant->passed_bytes);
        }
        if (descendant->possible_bytes)
            raise_to(&collector->job.family.possible_pss,
                     descendant->others_bytes + descendant->possible_bytes);
        descendant->passed_bytes = descendant->possible_bytes = 0;
    }
}
