#include "trace/losses.h"

#include "trace/format.h"

/* A process that lost events without a failure had run out of spaces. */
static const enum warning_kind stop_warnings[] = {
    [STOP_NONE] = WARNING_TOO_MANY_POOLS,
    [STOP_MAX_STEPS] = WARNING_TOO_MANY_POOLS,
    [STOP_COLLECTOR_GONE] = WARNING_COLLECTOR_GONE,
    [STOP_COLLECTOR_SILENT] = WARNING_COLLECTOR_SILENT,
    [STOP_COLLECTOR_FAILED] = WARNING_COLLECTOR_FAILED,
    [STOP_SPOOL_FULL] = WARNING_SPOOL_FULL,
    [STOP_SPOOL_DAMAGED] = WARNING_SPOOL_DAMAGED,
};

/* The last program that ran under one pid. */
struct last_image {
    uint64_t pid_plus_1;
    uint32_t number;
    bool ended_by_exec;
};

static void count_process(struct affected_processes *group, const struct process *process)
{
    if (!group->count++)
        group->first_pid = process->pid;
    group->lost_events += process->status.lost_events;
}

void losses_clear(struct losses *losses)
{
    map_clear(&losses->last_images);
    notices_clear(&losses->notices);
}

void losses_add_process(struct losses *losses, const struct process *process)
{
    struct last_image *image =
        MAP_INSERT(struct last_image, &losses->last_images, (uint64_t)process->pid + 1);

    if (process->number == 1)
        losses->first_pid = process->pid;
    if (process->number > image->number) {
        image->number = process->number;
        image->ended_by_exec = process->status.end == END_EXEC;
    }
    if (process->status.stop_cause != STOP_NONE || process->status.lost_events)
        count_process(&losses->stopped[process->status.stop_cause], process);
    if (process->status.blind_spots & BLIND_TO_MALLOC)
        count_process(&losses->bypassed, process);
    if (process->status.blind_spots & BLIND_TO_THREAD)
        count_process(&losses->muted, process);
    for (size_t i = 0; i < process->notices.list.count; i++)
        notices_add(&losses->notices, process->notices.list.items[i].is_loss,
                    process->notices.list.items[i].text);
}

/* Adds a warning that makes the trace incomplete. */
static void add_loss(struct trace_outcome *outcome, enum gap gap, struct warning warning)
{
    outcome->complete = false;
    outcome->gaps |= gap;
    warnings_add(&outcome->warnings, warning);
}

static void add_group_loss(struct trace_outcome *outcome, const struct affected_processes *group,
                           enum gap gap, enum warning_kind kind)
{
    if (group->count)
        add_loss(outcome, gap,
                 (struct warning){kind, .pid = group->first_pid, .count = group->count,
                                  .amount = group->lost_events});
}

static void warn_of_stops(const struct losses *losses, struct trace_outcome *outcome)
{
    for (size_t cause = 0; cause < COUNT_OF(losses->stopped); cause++) {
        if (cause != STOP_MAX_STEPS || losses->stopped[cause].lost_events)
            add_group_loss(outcome, &losses->stopped[cause], GAP_EVENTS, stop_warnings[cause]);
    }
    add_group_loss(outcome, &losses->bypassed, GAP_BLOCKS, WARNING_MALLOC_BYPASSED);
    add_group_loss(outcome, &losses->muted, GAP_EVENTS, WARNING_JUMPED_OUT_OF_HOOK);
}

static void warn_of_damage(const struct losses *losses, struct trace_outcome *outcome)
{
    if (losses->limit_passed)
        add_loss(outcome, GAP_EVENTS,
                 (struct warning){WARNING_FORMAT_LIMIT, .subject = losses->limit_passed});
    if (losses->missing_frames)
        add_loss(outcome, GAP_EVENTS,
                 (struct warning){WARNING_DAMAGED_FRAMES, .count = losses->missing_frames,
                                  .amount = losses->first_gap_us});
    if (losses->frame_too_large)
        add_loss(outcome, GAP_EVENTS,
                 (struct warning){WARNING_FRAME_TOO_LARGE, .amount = MAX_FRAME_SIZE});
    if (losses->has_invalid_records)
        add_loss(outcome, GAP_EVENTS, (struct warning){.kind = WARNING_INVALID_RECORDS});
    if (losses->cut)
        add_loss(outcome, GAP_EVENTS, (struct warning){.kind = WARNING_CUT_SHORT});
    if (losses->stray_bytes && !losses->missing_frames && !losses->cut)
        add_loss(outcome, GAP_EVENTS,
                 (struct warning){WARNING_STRAY_BYTES, .amount = losses->stray_bytes});
}

static void warn_of_untraced(struct trace_outcome *outcome)
{
    const struct job_family *family = &outcome->job.family;
    const struct untraced_process *largest = family->untraced.items; /* the list is sorted */
    size_t count = 0;

    while (count < family->untraced.count && untraced_is_loss(&family->untraced.items[count]))
        count++;
    if (!count)
        return;

    enum warning_kind kind =
        largest->flags & UNTRACED_LACKS_PRELOAD ? WARNING_PRELOAD_DROPPED : WARNING_UNTRACEABLE;
    add_loss(outcome, GAP_UNTRACED,
             (struct warning){kind, untraced_title(largest).text, .count = count,
                              .amount = largest->peak_bytes});
}

/* A small untraced program whose RAM the collector measured needs no warning, unless it replaced
 * the job's first process. A large one gets its warning from warn_of_untraced(). */
static bool needs_warning(const struct losses *losses, const struct last_image *image,
                          struct trace_outcome *outcome)
{
    const struct job_family *family = &outcome->job.family;
    const struct untraced_process *untraced = untraced_with(family, image->pid_plus_1 - 1);

    if (!image->ended_by_exec || (untraced && untraced_is_loss(untraced)))
        return false;
    if (!family->is_known || (family->was_unwatched && !untraced))
        outcome->gaps |= GAP_UNSEEN_PROGRAM;
    else if (!untraced || !(untraced->flags & UNTRACED_IS_UNWATCHED))
        return image->pid_plus_1 - 1 == losses->first_pid;
    return true;
}

/* What was recorded is whole, so this is no loss. But a user who traced a wrapper script would
 * otherwise take its figures for the program's. */
static void warn_of_unseen_programs(const struct losses *losses, struct trace_outcome *outcome)
{
    struct affected_processes group = {0};

    MAP_FOR_EACH(struct last_image, image, &losses->last_images) {
        if (needs_warning(losses, image, outcome) &&
            (!group.count++ || image->pid_plus_1 <= group.first_pid))
            group.first_pid = (uint32_t)(image->pid_plus_1 - 1);
    }
    if (group.count)
        warnings_add(&outcome->warnings,
                     (struct warning){WARNING_UNRECORDED_PROGRAM, .pid = group.first_pid,
                                      .count = group.count});
}

void losses_finish(const struct losses *losses, struct trace_outcome *outcome)
{
    const struct job *job = &outcome->job;

    warn_of_damage(losses, outcome);
    if (outcome->complete && !losses->still_growing && !job->unrecorded_processes &&
        !job->forgotten_processes)
        warn_of_unseen_programs(losses, outcome);
    warn_of_stops(losses, outcome);
    for (size_t i = 0; i < losses->notices.list.count; i++) {
        const struct notice *notice = &losses->notices.list.items[i];
        /* Older traces do not say whether their samples of RAM are whole, so assume the worst. */
        enum gap gap = job->family.is_known ? GAP_BLOCKS : GAP_EVENTS;

        if (notice->is_loss)
            add_loss(outcome, gap, (struct warning){WARNING_LOSS_NOTICE, .detail = notice->text});
        else
            warnings_add(&outcome->warnings,
                         (struct warning){WARNING_NOTICE, .detail = notice->text});
    }
    if (job->unrecorded_processes)
        add_loss(
            outcome, GAP_EVENTS,
            (struct warning){WARNING_UNRECORDED_PROCESSES, .count = job->unrecorded_processes});
    warn_of_untraced(outcome);
    outcome->gaps |= job->family.was_unwatched ? GAP_SAMPLES : 0;
    if (job->forgotten_processes && outcome->wrapped) {
        outcome->gaps |= GAP_PROCESSES;
        warnings_add(&outcome->warnings, (struct warning){WARNING_FORGOTTEN_PROCESSES,
                                                          .count = job->forgotten_processes});
    }
    if (losses->oversize)
        warnings_add(&outcome->warnings,
                     (struct warning){WARNING_OVERSIZE, .amount = job->max_size});
}
