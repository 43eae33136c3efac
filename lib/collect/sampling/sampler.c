#include "collect/sampling/sampler.h"

#include <stdlib.h>

#include "base/amounts.h"
#include "collect/members.h"
#include "collect/sampling/background_task.h"
#include "collect/sampling/bounds.h"
#include "collect/sampling/gpus.h"
#include "collect/sampling/job_sum.h"
#include "collect/sampling/saved.h"
#include "collect/sampling/shares.h"
#include "collect/sampling/smaps_reader.h"

/* The counters of all processes are read every 10 ms, or less often if that would take more than 1%
 * of the time. */
#define SHORTEST_PAUSE_NS (10 * NS_PER_MS)
#define PAUSE_PER_READING_TIME 100
#define LONGEST_PAUSE_NS NS_PER_SECOND

#define LONGEST_INTERRUPTION_NS (2 * NS_PER_MS)
#define MOST_READING_ATTEMPTS 3

/* Samples reach the trace in each process's state. The notes in between matter only if the trace is
 * cut short, so they are written rarely, and only after a change by these fractions. */
#define NOTES_EVERY_NS NS_PER_SECOND
#define NOTED_PART 16
#define NOTED_PART_OF_PSS 128

struct sampler {
    struct bounds bounds;
    struct smaps_reader smaps_reader;
    struct gpus gpus;
    bool proc_has_our_pids;
    bool has_read, has_final_samples; /* in this poll */
    struct ended_shares ended_shares;
    uint64_t noted_pss;
    uint64_t unsampled_bytes; /* of the processes that have ended since the last reading */
    uint64_t reading_ns;      /* what the last reading cost */
    uint64_t due_ns, notes_due_ns;
};

struct sampler *sampler_new(void)
{
    struct sampler *sampler = must_calloc(1, sizeof(*sampler));

    sampler->proc_has_our_pids = proc_has_our_pids();
    sampler->notes_due_ns = NOTES_EVERY_NS;
    return sampler;
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler)
        return;
    bounds_clear(&sampler->bounds);
    smaps_reader_clear(&sampler->smaps_reader);
    gpus_clear(&sampler->gpus);
    free(sampler);
}

static uint64_t job_ns(const struct collector *collector)
{
    return system_ns() - collector->shared->clock.origin_ns;
}

static bool is_alone(const struct collector *collector)
{
    size_t present = 0;

    for (size_t i = 0; i < collector->processes.count && present < 2; i++)
        present += !collector->processes.items[i]->sampled.is_finished;
    return present < 2;
}

static struct tracked *forked_from(const struct collector *collector, const struct tracked *child)
{
    for (size_t i = 0; i < collector->processes.count; i++) {
        struct tracked *process = collector->processes.items[i];

        if (process->ledger.pid == child->ledger.ppid && !process->sampled.is_finished &&
            process->ledger.number < child->ledger.number)
            return process;
    }
    return NULL;
}

static void begin(struct collector *collector, struct tracked *process)
{
    const struct spool_process *header = process->spool.header;
    struct sampled *sampled = &process->sampled;
    uint64_t inherited = header->readings.inherited_bytes;
    struct tracked *parent = inherited ? forked_from(collector, process) : NULL;

    sampled->begun = collector->sampler->smaps_reader.members_changed = true;
    sampled->has_our_pids = collector->sampler->proc_has_our_pids &&
                            header->pid_namespace == collector->shared->pid_namespace;
    sampled->parts = anonymous_after_fork(inherited);
    process->ledger.resident.totals.inherited_at_fork = inherited;
    sampled->parent_lives = parent != NULL;
    if (parent)
        parent->sampled.forked_children++;
}

static void finish_sampling(struct collector *collector, struct tracked *process)
{
    struct sampler *sampler = collector->sampler;
    struct sampled *sampled = &process->sampled;
    struct tracked *parent = sampled->parent_lives ? forked_from(collector, process) : NULL;

    sampled->is_finished = sampler->has_final_samples = sampler->smaps_reader.members_changed =
        true;
    raise_to(&sampler->ended_shares.largest, sampled->share_between);
    if (!sampled->status.lacks_pss)
        sampler->ended_shares.total += sampled->share_between;
    sampler->unsampled_bytes += share_unsampled(process);
    raise_to(&collector->job.resident.totals.most_unsampled, sampler->unsampled_bytes);
    if (parent && parent->sampled.forked_children)
        parent->sampled.forked_children--;
    for (size_t i = 0; i < collector->processes.count && sampled->forked_children; i++) {
        if (collector->processes.items[i]->ledger.ppid == process->ledger.pid)
            collector->processes.items[i]->sampled.parent_lives = false;
    }
}

static void read_counters_once(struct collector *collector)
{
    for (size_t i = 0; i < collector->processes.count; i++) {
        struct tracked *process = collector->processes.items[i];
        struct sampled *sampled = &process->sampled;

        if (!sampled->begun)
            begin(collector, process);
        sampled->is_fresh = sampled->has_our_pids && member_is_live(process) &&
                            proc_read_status(process->ledger.pid, &sampled->reading);
    }
}

/* A sum needs all counters from one moment. If the collector is held up between two processes, the
 * peaks that they reach meanwhile would go into different sums, and never be seen to coincide. The
 * high-water marks lose nothing by being read again. */
static void read_counters(struct collector *collector)
{
    for (int attempt = 0; attempt < MOST_READING_ATTEMPTS; attempt++) {
        uint64_t start_ns = system_ns(), start_cpu_ns = thread_cpu_ns();

        read_counters_once(collector);
        if (collector->processes.count < 2 ||
            system_ns() - start_ns <= thread_cpu_ns() - start_cpu_ns + LONGEST_INTERRUPTION_NS)
            return;
    }
}

/* Returns whether it read the kinds of any process. */
static bool read_missing_kinds(struct collector *collector, bool at_once)
{
    size_t count = collector->processes.count;
    bool any = false;

    for (size_t i = 0; i < count; i++) {
        struct tracked *process = collector->processes.items[i];
        struct sampled *sampled = &process->sampled;

        if (sampled->is_fresh && sampled->reading.lacks_kinds &&
            (at_once || kinds_are_due(&sampled->kinds, rss_of(&sampled->reading), count))) {
            kinds_read(&sampled->kinds, process->ledger.pid);
            any = true;
        }
    }
    return any;
}

void sampler_read(struct collector *collector, bool at_once)
{
    struct sampler *sampler = collector->sampler;
    uint64_t now = job_ns(collector);

    smaps_reader_check(&sampler->smaps_reader);
    gpus_check(&sampler->gpus);
    sampler->has_read = at_once || sampler->smaps_reader.is_done || now >= sampler->due_ns;
    if (!sampler->has_read)
        return;

    uint64_t start = thread_cpu_ns();
    bounds_read(&sampler->bounds, collector, poll_time_ns(collector), at_once);
    read_counters(collector);

    /* The cheaper of the last two readings sets the pause, because one slow reading means little.
     * The first reading searches for the cgroup, and gVisor counts CPU time in ticks of 10 ms. */
    uint64_t reading_ns = thread_cpu_ns() - start;
    uint64_t pause_ns = PAUSE_PER_READING_TIME * least_of(reading_ns, sampler->reading_ns);
    sampler->reading_ns = reading_ns;
    sampler->due_ns = now + least_of(most_of(pause_ns, SHORTEST_PAUSE_NS), LONGEST_PAUSE_NS);
    /* Reading the kinds takes a while, so the counters are read again. They must be from the same
     * moment as the ledger. */
    if (read_missing_kinds(collector, at_once))
        read_counters(collector);
}

uint64_t sampler_due_in_ns(const struct collector *collector)
{
    return excess_of(collector->sampler->due_ns, job_ns(collector));
}

void sampler_examine(struct collector *collector)
{
    for (size_t i = 0; i < collector->processes.count; i++) {
        if (!collector->processes.items[i]->sampled.begun)
            begin(collector, collector->processes.items[i]);
    }
    bounds_examine_deaths(&collector->sampler->bounds, collector, poll_time_ns(collector));
}

static void take_own_readings(struct collector *collector, struct tracked *process)
{
    uint64_t stamp = process->spool.header->end_stamp;
    uint64_t time_us = timeline_us(&collector->timeline, stamp);

    if (process->sampled.own_reading_stamp == stamp)
        return;
    process->sampled.own_reading_stamp = stamp;
    share_take_own_readings(process, most_of(time_us, process->ledger.resident.last.time_us),
                            is_alone(collector));
    collector->sampler->has_final_samples = true;
}

void sampler_take_exit_start(struct collector *collector, struct tracked *process, const char *text)
{
    struct resident *resident = &process->ledger.resident;
    struct proc_status status;

    if (!proc_parse_status(text, &status) || process->sampled.is_finished)
        return;
    if (!collector->sampler) {
        raise_to(&resident->totals.peak_rss, status.high_water);
        raise_to(&resident->totals.work_rss, status.high_water);
        return;
    }

    bool alone = is_alone(collector);
    share_take_exit_start(process, &status,
                          most_of(collector->writer.now_us, resident->last.time_us), alone);
    /* If there are other processes, their shares date from an earlier moment, so the sum waits for
     * the end of the poll. */
    if (alone)
        share_sum_up(collector, (struct ended_shares){0});
}

void sampler_finish_process(struct collector *collector, struct tracked *process)
{
    if (process->sampled.is_finished)
        return;
    if (member_ending(process) != ENDING_NONE && !atomic_load(&process->spool.header->stop))
        take_own_readings(collector, process);
    /* This gives a sample even to a job of one process that ends between two polls. */
    if (is_alone(collector))
        share_sum_up(collector, (struct ended_shares){0});
    finish_sampling(collector, process);
    save_process_samples(process);
}

static void record_process(struct collector *collector, struct tracked *process, uint64_t now_stamp,
                           bool alone, bool has_new_smaps)
{
    const struct spool_process *header = process->spool.header;
    struct sampled *sampled = &process->sampled;

    if (atomic_load(&header->stop))
        finish_sampling(collector, process);
    else if (member_ending(process) == ENDING_EXIT && header->end_stamp <= now_stamp)
        take_own_readings(collector, process);
    else if (sampled->is_fresh && member_is_live(process))
        share_take_status(process, &sampled->reading, poll_time_ns(collector) / 1000, alone);
    /* An exiting process releases its pages before it is seen dead. The latest smaps readings may
     * then have counted its part of the shared pages for the others, so its own share is
     * dropped. */
    if (has_new_smaps && sampled->has_smaps && !sampled->is_fresh)
        sampled->share = (struct resident_sample){0};
    sampled->is_fresh = false;
}

static uint64_t noted_level(const struct resident *resident)
{
    uint64_t level = resident->totals.peak_rss + resident->totals.most_copied;

    for (size_t i = 0; i < resident->gpu_count; i++)
        level += resident->gpus[i].peak + resident->gpus[i].gpu_peak;
    return level;
}

static void write_notes(struct collector *collector)
{
    struct trace_writer *writer = &collector->writer;
    bool any = false;

    for (size_t i = 0; i < collector->processes.count; i++) {
        struct tracked *process = collector->processes.items[i];
        uint64_t level = noted_level(&process->ledger.resident);

        if (process->ended ||
            distance_of(level, process->sampled.noted_bytes) <= MIB + level / NOTED_PART)
            continue;
        if (trace_writer_is_full(writer))
            collector_write_frame(collector, 0);
        process->sampled.noted_bytes = level;
        process->changed = any = true;
        put_resident_state(begin_note(writer), &process->ledger.resident);
        write_note(writer, &process->stream, NOTE_RESIDENT);
    }
    if (any)
        write_job(writer, &collector->job);
}

/* Writes the job's current PSS, so that a report can add up the jobs of one machine at the same
 * moment. */
static void write_job_pss(struct collector *collector, uint64_t now_stamp)
{
    struct sampler *sampler = collector->sampler;
    uint64_t level = sample_total(&collector->job.resident.last);

    if (distance_of(level, sampler->noted_pss) <= MIB + level / NOTED_PART_OF_PSS)
        return;
    for (size_t i = 0; i < collector->processes.count; i++) {
        struct tracked *process = collector->processes.items[i];

        if (process->sampled.is_finished)
            continue;
        sampler->noted_pss = level;
        process->changed = true;
        collector_move_to(collector, now_stamp);
        put_varint(begin_note(&collector->writer), level);
        write_note(&collector->writer, &process->stream, NOTE_JOB_PSS);
        return;
    }
}

void sampler_record(struct collector *collector, uint64_t now_stamp)
{
    struct sampler *sampler = collector->sampler;
    bool alone = is_alone(collector);
    bool has_new_smaps = smaps_reader_apply(&sampler->smaps_reader, collector);

    gpus_advance(&sampler->gpus, collector, poll_time_ns(collector));
    for (size_t i = 0; i < collector->processes.count; i++) {
        struct tracked *process = collector->processes.items[i];

        if (process->sampled.is_finished)
            continue;
        record_process(collector, process, now_stamp, alone, has_new_smaps);
        if (sampler->has_read)
            save_process_samples(process);
    }
    if (!sampler->has_read && !sampler->has_final_samples)
        return;
    share_sum_up(collector, sampler->ended_shares);
    save_job_samples(collector);
    sampler->has_final_samples = false;
    sampler->ended_shares = (struct ended_shares){0};
    if (sampler->has_read)
        sampler->unsampled_bytes = 0;
    smaps_reader_start_if_due(&sampler->smaps_reader, collector, alone, poll_time_ns(collector));
    /* A frame with LABEL_MAY_END must stay the trace's last frame until there are new events. */
    if (collector->writer.may_end && !collector->writer.weight)
        return;
    write_job_pss(collector, now_stamp);
    if (poll_time_ns(collector) >= sampler->notes_due_ns) {
        sampler->notes_due_ns = poll_time_ns(collector) + NOTES_EVERY_NS;
        write_notes(collector);
    }
}
