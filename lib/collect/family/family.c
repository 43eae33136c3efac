#include "collect/family/family.h"

#include <stdlib.h>
#include <sys/wait.h>

#include "collect/family/state.h"
#include "collect/places.h"

#define NEWS_EVERY_NS NS_PER_SECOND

/* Descendants that were running when the journal was written go back on the list, because they may
 * have joined the job or been reaped since. */
static void resume_from_journal(struct collector *collector)
{
    struct family *family = collector->family;
    struct job_family *job = &collector->job.family;

    family->ended_count = job->untraced_count;
    for (size_t i = 0; i < job->untraced.count; i++) {
        struct untraced_process record = job->untraced.items[i];

        if (record.flags & UNTRACED_HAS_ENDED) {
            ARRAY_PUSH(family->ended, record);
            continue;
        }
        family->ended_count--;
        ARRAY_PUSH(
            family->descendants,
            (struct descendant){.record = record, .stamp = collector->timeline.anchor.stamp});
    }
    job->was_unwatched = job->lost_collector = true;
}

void family_open(struct collector *collector)
{
    struct family *family = must_calloc(1, sizeof(*family));

    collector->family = family;
    log_reader_open(&family->log, collector->folder_fd);
    family->can_read_proc = !collector->recovering && proc_has_our_pids();
    collector->job.family.is_known = true;
    if (collector->recovering)
        resume_from_journal(collector);
}

void family_close(struct collector *collector)
{
    struct family *family = collector->family;

    if (!family)
        return;
    MAP_FOR_EACH(struct family_member, member, &family->members)
        endings_forget(member);
    log_reader_close(&family->log);
    untraced_smaps_clear(&family->smaps_reader);
    map_clear(&family->members);
    map_clear(&family->joined);
    map_clear(&family->search.seen);
    buffer_clear(&family->words);
    free(family->events.list.items);
    free(family->descendants.items);
    free(family->ended.items);
    free(family);
    collector->family = NULL;
}

/* The log is read before new processes are admitted. So if it says that a child was reaped, and
 * that child ever joined the job, it is admitted in this poll at the latest. */
void family_look(struct collector *collector)
{
    struct family *family = collector->family;

    log_take(&family->log, &family->events);
    collector->job.family.was_unwatched |= family->log.has_lost_events;
}

static void begin_member(struct collector *collector, size_t index)
{
    struct family *family = collector->family;
    const struct tracked *process = collector->processes.items[index];
    struct family_member *member =
        MAP_INSERT(struct family_member, &family->members, process->ledger.number);

    endings_begin(collector, process, member);
    inherit_rank_variables(collector, index, member);
    if (!has_job_pids(collector, process) || !family->can_read_proc)
        collector->job.family.was_unwatched = true;
    if (!has_job_pids(collector, process))
        return;
    raise_to(
        &MAP_INSERT(struct joined, &family->joined, (uint64_t)process->ledger.pid + 1)->start_stamp,
        process->spool.header->start_stamp);
    descendants_note_member(family, process);
}

static void forget_ended_members(struct family *family)
{
    ARRAY(uint64_t) numbers = {0};

    MAP_FOR_EACH(struct family_member, member, &family->members) {
        if (member->poll_number != family->poll_number)
            ARRAY_PUSH(numbers, member->number);
    }
    for (size_t i = 0; i < numbers.count; i++) {
        struct family_member *member =
            MAP_FIND(struct family_member, &family->members, numbers.items[i]);

        endings_forget(member);
        MAP_REMOVE(&family->members, member);
    }
    free(numbers.items);
}

static void update_members(struct collector *collector)
{
    struct family *family = collector->family;

    family->poll_number++;
    for (size_t i = 0; i < collector->processes.count; i++) {
        if (!family_member_of(collector, collector->processes.items[i]))
            begin_member(collector, i);
        family_member_of(collector, collector->processes.items[i])->poll_number =
            family->poll_number;
    }
    if (family->members.count > collector->processes.count)
        forget_ended_members(family);
}

void family_examine(struct collector *collector, bool at_once)
{
    struct family *family = collector->family;

    update_members(collector);
    note_rank_claims(collector);
    endings_examine(collector);
    if (collector->closed)
        return;
    descendants_take_events(collector);
    descendants_drop_joined(collector);
    if (collector->recovering) {
        for (size_t i = 0; i < family->descendants.count; i++) {
            if (!family->descendants.items[i].is_reaped)
                family->descendants.items[i].record.flags |= UNTRACED_IS_UNWATCHED;
        }
        return;
    }

    /* If a descendant has just ended, search at once, because its orphans must be found before the
     * job can close. */
    size_t before = family->descendants.count;
    untraced_read(collector, at_once);
    if (family->can_read_proc)
        search_if_due(collector, at_once || (before && !family_remains(collector) &&
                                             family->search.scanned_ns < family->last_end_ns));
    if (family->descendants.count > before)
        untraced_read(collector, true);
}

void family_record(struct collector *collector)
{
    struct family *family = collector->family;
    struct trace_writer *writer = &collector->writer;

    if (collector->closed)
        return;
    untraced_raise_peaks(collector);
    descendants_publish(collector);
    /* A frame with LABEL_MAY_END must stay the trace's last frame until there are new events. */
    if (!family->has_news || poll_time_ns(collector) - family->written_ns < NEWS_EVERY_NS ||
        (writer->may_end && !writer->weight))
        return;
    family->has_news = false;
    family->written_ns = poll_time_ns(collector);
    write_job(writer, &collector->job);
}

bool family_remains(const struct collector *collector)
{
    const struct family *family = collector->family;

    for (size_t i = 0; family && i < family->descendants.count; i++) {
        if (!has_ended(&family->descendants.items[i]))
            return true;
    }
    return false;
}

bool family_reads_trace(const struct collector *collector)
{
    const struct family *family = collector->family;
    char *trace = family_remains(collector) ? path_of(collector->writer.ring.fd) : NULL;
    bool reads = false;

    for (size_t i = 0; trace && !reads && i < family->descendants.count; i++) {
        const struct descendant *descendant = &family->descendants.items[i];

        reads = !has_ended(descendant) && has_trace_open(descendant->record.pid, trace);
    }
    free(trace);
    return reads;
}

static const struct family_member *examined(const struct collector *collector,
                                            const struct tracked *process)
{
    const struct family_member *member =
        collector->family ? family_member_of(collector, process) : NULL;

    return member && member->is_examined ? member : NULL;
}

static bool has_exited(const struct family_member *member)
{
    return member->has_status && WIFEXITED(member->wait_status);
}

void family_explain_death(const struct collector *collector, const struct tracked *process,
                          struct process_status *status)
{
    const struct family_member *member = examined(collector, process);

    if (!member)
        return;
    if (member->was_replaced) {
        status->end = END_EXEC;
    } else if (has_exited(member)) {
        status->end = END_EXIT;
        status->exit_code = WEXITSTATUS(member->wait_status);
    } else {
        status->signal = member->signal;
        status->sender = member->sender;
    }
}

bool family_may_be_oom_victim(const struct collector *collector, const struct tracked *process)
{
    const struct family_member *member = examined(collector, process);

    return !member || (!member->was_replaced && !has_exited(member) && !member->sender &&
                       (!member->signal || member->signal == SIGKILL));
}

struct resident_sample family_share(const struct collector *collector, uint64_t *held_bytes)
{
    const struct family *family = collector->family;
    struct resident_sample sum = {0};

    *held_bytes = 0;
    for (size_t i = 0; family && i < family->descendants.count; i++) {
        const struct descendant *descendant = &family->descendants.items[i];
        const struct resident_sample *share = &descendant->share;

        raise_to(&sum.time_us, share->time_us);
        sum.anonymous += share->anonymous;
        sum.untraced += share->anonymous;
        sum.file += share->file;
        sum.shared += share->shared;
        *held_bytes += least_of(sample_total(share), descendant->share_before);
    }
    return sum;
}
