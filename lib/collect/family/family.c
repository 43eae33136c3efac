#include "collect/family/family.h"

#include <stdlib.h>
#include <sys/wait.h>

#include "collect/family/descendants.h"
#include "collect/family/endings.h"
#include "collect/family/rank_claims.h"
#include "collect/family/search.h"
#include "collect/family/untraced_memory.h"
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
    MAP_FOR_EACH(struct relative, relative, &family->relatives)
        endings_forget(relative);
    log_reader_close(&family->log);
    untraced_walks_clear(&family->walks);
    map_clear(&family->relatives);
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

static void begin_relative(struct collector *collector, size_t index)
{
    struct family *family = collector->family;
    const struct tracked *process = collector->processes.items[index];
    struct relative *relative =
        MAP_INSERT(struct relative, &family->relatives, process->ledger.number);

    endings_begin(collector, process, relative);
    inherit_rank_variables(collector, index, relative);
    if (!has_job_pids(collector, process) || !family->can_read_proc)
        collector->job.family.was_unwatched = true;
    if (!has_job_pids(collector, process))
        return;
    raise_to(
        &MAP_INSERT(struct joined, &family->joined, (uint64_t)process->ledger.pid + 1)->start_stamp,
        process->spool.header->start_stamp);
    descendants_note_member(family, process);
}

static void forget_departed(struct family *family)
{
    ARRAY(uint64_t) numbers = {0};

    MAP_FOR_EACH(struct relative, relative, &family->relatives) {
        if (relative->round != family->round)
            ARRAY_PUSH(numbers, relative->number);
    }
    for (size_t i = 0; i < numbers.count; i++) {
        struct relative *relative = MAP_FIND(struct relative, &family->relatives, numbers.items[i]);

        endings_forget(relative);
        MAP_REMOVE(&family->relatives, relative);
    }
    free(numbers.items);
}

static void update_relatives(struct collector *collector)
{
    struct family *family = collector->family;

    family->round++;
    for (size_t i = 0; i < collector->processes.count; i++) {
        if (!relative_of(collector, collector->processes.items[i]))
            begin_relative(collector, i);
        relative_of(collector, collector->processes.items[i])->round = family->round;
    }
    if (family->relatives.count > collector->processes.count)
        forget_departed(family);
}

void family_examine(struct collector *collector, bool at_once)
{
    struct family *family = collector->family;

    update_relatives(collector);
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
    /* A frame with LABEL_SETTLED must stay the trace's last frame until there are new events. */
    if (!family->has_news || round_ns(collector) - family->written_ns < NEWS_EVERY_NS ||
        (writer->settled && !writer->weight))
        return;
    family->has_news = false;
    family->written_ns = round_ns(collector);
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

static const struct relative *examined(const struct collector *collector,
                                       const struct tracked *process)
{
    const struct relative *relative = collector->family ? relative_of(collector, process) : NULL;

    return relative && relative->is_examined ? relative : NULL;
}

static bool has_exited(const struct relative *relative)
{
    return relative->has_status && WIFEXITED(relative->wait_status);
}

void family_explain_death(const struct collector *collector, const struct tracked *process,
                          struct process_status *status)
{
    const struct relative *relative = examined(collector, process);

    if (!relative)
        return;
    if (relative->was_replaced) {
        status->end = END_EXEC;
    } else if (has_exited(relative)) {
        status->end = END_EXIT;
        status->exit_code = WEXITSTATUS(relative->wait_status);
    } else {
        status->signal = relative->signal;
        status->sender = relative->sender;
    }
}

bool family_may_be_oom_victim(const struct collector *collector, const struct tracked *process)
{
    const struct relative *relative = examined(collector, process);

    return !relative || (!relative->was_replaced && !has_exited(relative) && !relative->sender &&
                         (!relative->signal || relative->signal == SIGKILL));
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
