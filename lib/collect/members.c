#include "collect/members.h"

#include <stdlib.h>

#include "base/amounts.h"
#include "collect/family/family.h"
#include "collect/liveness.h"
#include "collect/origins.h"
#include "collect/sampling/sampler.h"
#include "collect/sampling/saved.h"
#include "spool/system.h"

/* A checkpoint lists at most this many holders of one process's peaks, so that its state fits in a
 * frame. */
#define MAX_HOLDERS 65536

// NOLINTNEXTLINE(misc-redundant-expression): the two pairs happen to be equal
_Static_assert(SPOOL_COMMAND_SIZE <= MAX_COMMAND_SIZE && SPOOL_MAX_PROCESSES <= MAX_PROCESSES,
               "the spool allows what a trace does not");

static const enum stop_cause stop_causes[SPOOL_STOP_KINDS] = {
    [SPOOL_GO_ON] = STOP_NONE,
    [SPOOL_STOP_MAX_STEPS] = STOP_MAX_STEPS,
    [SPOOL_STOP_COLLECTOR_GONE] = STOP_COLLECTOR_GONE,
    [SPOOL_STOP_COLLECTOR_SILENT] = STOP_COLLECTOR_SILENT,
    [SPOOL_STOP_COLLECTOR_FAILED] = STOP_COLLECTOR_FAILED,
    [SPOOL_STOP_FULL] = STOP_SPOOL_FULL,
    [SPOOL_STOP_DAMAGED] = STOP_SPOOL_DAMAGED,
};

static void read_command(struct process *ledger, const struct spool_process *header)
{
    size_t size = header->command_size;

    if (size >= SPOOL_COMMAND_SIZE)
        size = SPOOL_COMMAND_SIZE - 1;
    for (size_t at = 0; at < size;) {
        char *word = must_format("%.*s", (int)(size - at), header->command + at);

        at += strlen(word) + 1;
        ARRAY_PUSH(ledger->command, word);
    }
}

static void read_assignment(struct assignment *assignment, const struct spool_process *header)
{
    *assignment = header->assignment;
    assignment->run[sizeof(assignment->run) - 1] = '\0';
    assignment->role[sizeof(assignment->role) - 1] = '\0';
}

bool admit_member(struct collector *collector, uint32_t number)
{
    struct spool_reader spool;

    if (!spool_reader_open(&spool, collector->folder_fd, number, !collector->recovering))
        return false;

    const struct spool_process *header = spool.header;
    struct tracked *process = tracked_new(number);
    struct process *ledger = &process->ledger;

    process->spool = spool;
    process->last_stamp = header->start_stamp;
    ledger->pid = header->pid;
    ledger->ppid = header->ppid;
    ledger->rank = header->rank >= 0 && header->rank < INT32_MAX ? header->rank : NO_RANK;
    ledger->start_us = timeline_us(&collector->timeline, header->start_stamp);
    ledger->host = must_format("%.*s", (int)sizeof(header->host), header->host);
    read_assignment(&ledger->assignment, header);
    read_command(ledger, header);
    process_add_space(&collector->job, ledger, "host");
    tracked_cover_spaces(process);
    ARRAY_PUSH(collector->processes, process);
    collector->members++;
    if (collector->recovering)
        restore_process_samples(process);
    else
        atomic_store(&collector->shared->members, collector->members);
    write_member_state(collector, process, STATE_PROGRESS);
    return true;
}

/* A process's lock is released with its mappings. But a reader of /proc/PID/smaps, such as our own
 * sampler, keeps those mappings alive after the process has ended, so the pid is checked too. */
static bool is_dead(const struct collector *collector, struct tracked *process, bool in_full)
{
    uint32_t pid = process->ledger.pid;
    enum spool_ending ending = member_ending(process);
    bool is_reaped = atomic_load(&collector->shared->reapings[pid % SPOOL_REAPINGS].pid) == pid;

    if (!holds_spool_file(collector, process) ||
        (ending == ENDING_EXEC && has_successor(collector, process)))
        return true;
    return (in_full || ending == ENDING_EXIT || is_reaped) && !collector->recovering &&
           has_our_pids(process) && pid_has_ended(pid);
}

void notice_deaths(struct collector *collector, uint64_t now_stamp, bool in_full)
{
    for (size_t i = 0; i < collector->processes.count; i++) {
        struct tracked *process = collector->processes.items[i];

        if (process->dead_stamp || !is_dead(collector, process, in_full))
            continue;

        uint64_t earlier = atomic_load(&process->spool.header->seen_dead_stamp);
        process->dead_stamp = earlier && earlier < now_stamp ? earlier : now_stamp;
        if (!collector->recovering)
            atomic_store(&process->spool.header->seen_dead_stamp, process->dead_stamp);
    }
}

enum spool_ending member_ending(const struct tracked *process)
{
    uint32_t ending = atomic_load_explicit(&process->spool.header->ending, memory_order_acquire);
    return ending == ENDING_EXIT || ending == ENDING_EXEC ? (enum spool_ending)ending : ENDING_NONE;
}

bool member_is_live(const struct tracked *process)
{
    return !process->dead_stamp && member_ending(process) == ENDING_NONE &&
           !atomic_load(&process->spool.header->stop);
}

static const struct tracked *parent_of(const struct collector *collector,
                                       const struct tracked *child)
{
    for (size_t i = collector->processes.count; i--;) {
        const struct tracked *process = collector->processes.items[i];
        if (process->ledger.pid == child->ledger.ppid && process != child)
            return process;
    }
    return NULL;
}

/* A killed process records no end time. So this uses the time at which its parent or the collector
 * first noticed the death. */
uint64_t estimate_ending(const struct collector *collector, const struct tracked *process)
{
    const struct reaping *reaping =
        &collector->shared->reapings[process->ledger.pid % SPOOL_REAPINGS];
    uint64_t known = process->spool.header->end_stamp;

    if (member_ending(process) == ENDING_NONE) {
        known =
            atomic_load(&reaping->pid) == process->ledger.pid ? atomic_load(&reaping->stamp) : 0;
        if (known < process->last_stamp)
            known = process->dead_stamp;
    }
    return most_of(process->last_stamp, known < process->dead_stamp ? known : process->dead_stamp);
}

/* The end time that the process announced, but not before its last event or after the trace's
 * current time. */
static uint64_t time_of_end(const struct collector *collector, const struct tracked *process,
                            uint64_t stamp)
{
    uint64_t us = most_of(timeline_us(&collector->timeline, stamp), process->last_us);

    return us < collector->writer.now_us ? us : collector->writer.now_us;
}

static struct process_status read_status(const struct collector *collector,
                                         const struct tracked *process, bool final)
{
    const struct spool_process *header = process->spool.header;
    uint32_t stop = atomic_load_explicit(&header->stop, memory_order_acquire);
    enum spool_ending ending = member_ending(process);
    struct process_status status = {
        .stop_cause = stop < SPOOL_STOP_KINDS ? stop_causes[stop] : STOP_SPOOL_DAMAGED,
        .exit_code = ending == ENDING_EXIT ? header->exit_code : 0,
        .lost_events = atomic_load(&header->lost_events) + process->dropped_events,
        .stall_us = atomic_load(&header->stall_ns) / 1000,
        .blind_spots = atomic_load(&header->blind_spots) & ALL_BLIND_SPOTS,
    };

    if (process->spool.damaged)
        status.stop_cause = STOP_SPOOL_DAMAGED;
    if (status.stop_cause) {
        status.end = END_STOPPED;
        status.end_us = time_of_end(collector, process, stop ? header->stop_stamp : 0);
    } else if (ending == ENDING_EXIT || (final && ending == ENDING_EXEC)) {
        status.end = ending == ENDING_EXIT ? END_EXIT : END_EXEC;
        status.end_us = time_of_end(collector, process, header->end_stamp);
    } else if (final) {
        status.end = END_KILLED;
        status.end_us = collector->writer.now_us;
        family_explain_death(collector, process, &status);
    }
    return status;
}

void write_member_state(struct collector *collector, struct tracked *process, enum state_role role)
{
    struct process_status status = read_status(collector, process, role == STATE_FINAL);

    /* A checkpoint can be written while earlier events still wait in the spool, so it must not show
     * the exit yet. */
    if (role == STATE_CHECKPOINT && status.end == END_EXIT &&
        process->ledger.status.end != END_EXIT)
        status.end = END_RUNNING;
    process->ledger.status = status;
    process->written_events = process->ledger.events;
    process->written_steps = process->ledger.step_count;
    process->changed = true;
    if (role != STATE_CHECKPOINT) {
        write_state(&collector->writer, &process->stream, &process->ledger, role, NULL);
        return;
    }

    struct holders holders = peak_holders(process);
    struct table_size before = table_size_of(process);
    holders_trim(&holders, &process->stacks, MAX_HOLDERS, MAX_HOLDERS);
    write_table_since(collector, process, before);
    write_state(&collector->writer, &process->stream, &process->ledger, role, &holders);
    free(holders.list.items);
}

void write_notice(struct collector *collector, struct tracked *process, bool is_loss,
                  const char *text)
{
    if (!notices_add(&process->ledger.notices, is_loss, text))
        return;

    struct buffer *note = begin_note(&collector->writer);
    process->changed = true;
    put_varint(note, is_loss);
    put_text(note, text);
    write_note(&collector->writer, &process->stream, NOTE_NOTICE);
}

void end_member(struct collector *collector, struct tracked *process)
{
    if (collector->sampler)
        sampler_finish_process(collector, process);
    /* Once the job has closed, the trace is left as it is unless there is something to add. */
    if (!collector->closed || process->written_events != process->ledger.events ||
        process->written_steps != process->ledger.step_count)
        write_member_state(collector, process, STATE_FINAL);
    ledger_detach(&collector->job, &process->ledger);
    process->ended = true;
}

static bool is_past_max_steps(const struct tracked *process)
{
    return atomic_load(&process->spool.header->stop) == SPOOL_STOP_MAX_STEPS ||
           atomic_load(&process->spool.header->stop_asked) == SPOOL_STOP_MAX_STEPS;
}

void pass_on_stops(struct collector *collector)
{
    bool any_past_max_steps = false;

    for (size_t i = 0; i < collector->processes.count; i++) {
        struct tracked *process = collector->processes.items[i];
        const struct tracked *parent = any_past_max_steps ? parent_of(collector, process) : NULL;

        if (process->spool.damaged)
            atomic_store(&process->spool.header->stop_asked, SPOOL_STOP_DAMAGED);
        else if (parent && is_past_max_steps(parent))
            atomic_store(&process->spool.header->stop_asked, SPOOL_STOP_MAX_STEPS);
        any_past_max_steps |= is_past_max_steps(process);
    }
}
