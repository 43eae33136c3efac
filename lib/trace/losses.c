#include "trace/losses.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/units.h"
#include "trace/format.h"

static const char *const stop_causes[] = {
    [STOP_NONE] = "it named more pools than a trace can hold",
    [STOP_COLLECTOR_GONE] = "the collector had gone",
    [STOP_COLLECTOR_SILENT] = "the collector did not answer",
    [STOP_COLLECTOR_FAILED] = "the collector could not write",
    [STOP_SPOOL_FULL] = "its spool could not grow",
    [STOP_SPOOL_DAMAGED] = "its spool was damaged",
};

struct last_image {
    uint64_t pid_plus_1;
    uint32_t number;
    bool ended_by_exec;
};

static void count_process(struct process_group *group, const struct process *process)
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

static void lose_as(struct trace_outcome *outcome, enum gap gap, char *warning)
{
    outcome->complete = false;
    outcome->gaps |= gap;
    ARRAY_PUSH(outcome->warnings, warning);
}

static void lose(struct trace_outcome *outcome, char *warning)
{
    lose_as(outcome, GAP_EVENTS, warning);
}

static char *name_group(const struct process_group *group)
{
    if (group->count == 1)
        return must_format("Process %" PRIu32, group->first_pid);
    return must_format("Process %" PRIu32 " (and %" PRIu64 " more)", group->first_pid,
                       group->count - 1);
}

static void lose_in_group(struct trace_outcome *outcome, const struct process_group *group,
                          enum gap gap, const char *predicate)
{
    if (!group->count)
        return;

    char *who = name_group(group);
    lose_as(outcome, gap, must_format("%s %s", who, predicate));
    free(who);
}

static void explain_stops(const struct losses *losses, struct trace_outcome *outcome)
{
    for (size_t cause = 0; cause < COUNT_OF(losses->stopped); cause++) {
        const struct process_group *group = &losses->stopped[cause];
        if (!group->count || (cause == STOP_MAX_STEPS && !group->lost_events))
            continue;

        char *who = name_group(group);
        lose(outcome, must_format("%s was recorded only in part, because %s. At least %" PRIu64
                                  " events are lost.",
                                  who, stop_causes[cause == STOP_MAX_STEPS ? STOP_NONE : cause],
                                  group->lost_events));
        free(who);
    }
    lose_in_group(
        outcome, &losses->bypassed, GAP_BLOCKS,
        "took malloc from somewhere ahead of memtrace, so host blocks are missing. Unless "
        "that malloc is the program's own, put libmemtrace.so first in LD_PRELOAD.");
    lose_in_group(
        outcome, &losses->muted, GAP_EVENTS,
        "left an allocator call from a signal handler, so that thread's later calls are missing.");
}

static void explain_damage(const struct losses *losses, struct trace_outcome *outcome)
{
    if (losses->limit_passed)
        lose(outcome, must_format("The trace is past a limit of its format (%s). Nothing after "
                                  "that point was read.",
                                  losses->limit_passed));
    if (losses->missing_frames)
        lose(outcome,
             must_format("The trace is damaged: %" PRIu64
                         " of its frames cannot be read, the first "
                         "at %.3f s. Events from there to the next checkpoint are left out.",
                         losses->missing_frames, (double)losses->first_gap_us / 1e6));
    if (losses->frame_too_large)
        lose(outcome, must_format("A frame is past the limit of %d MiB.", MAX_FRAME_SIZE >> 20));
    if (losses->senseless)
        lose(outcome, must_strdup("The trace is damaged: some records contradict the ones before "
                                  "them or are past the limits of its format, and are left out."));
    if (losses->cut)
        lose(outcome, must_strdup("The trace ends before its job did. It was cut short, or parted "
                                  "from the .live folder that holds its last events."));
    if (losses->stray_bytes && !losses->missing_frames && !losses->cut)
        lose(outcome,
             must_format("The file is damaged: %" PRIu64 " of its bytes are no part of the "
                         "trace.",
                         losses->stray_bytes));
}

/* The list is in order of size. */
static void explain_untraced(struct trace_outcome *outcome)
{
    const struct job_family *family = &outcome->job.family;
    const struct untraced_process *largest = family->untraced.items;
    size_t count = 0;

    while (count < family->untraced.count && untraced_is_loss(&family->untraced.items[count]))
        count++;
    if (!count)
        return;

    struct phrase others = {""};
    if (count > 1)
        others = phrase_format(", nor %s %zu more", count > 2 ? "were" : "was", count - 1);
    lose_as(outcome, GAP_UNTRACED,
            must_format("%s was not traced%s. Its %s counts only in the job's "
                        "real memory. %s",
                        untraced_title(largest).text, others.text,
                        show_bytes(largest->peak_bytes).text,
                        largest->flags & UNTRACED_LACKS_PRELOAD
                            ? "Let it keep LD_PRELOAD and MEMTRACE_JOB, as env={**os.environ, ...} "
                              "does."
                            : "That happens to a static or set-user-ID program, and under "
                              "MEMTRACE_DISABLE."));
}

/* A small helper that the collector has measured needs no word, unless it took the place of the
 * job's first process. One that is large has its own warning. */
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
static void explain_unseen_programs(const struct losses *losses, struct trace_outcome *outcome)
{
    struct process_group group = {0};

    MAP_FOR_EACH(struct last_image, image, &losses->last_images) {
        if (needs_warning(losses, image, outcome) &&
            (!group.count++ || image->pid_plus_1 <= group.first_pid))
            group.first_pid = (uint32_t)(image->pid_plus_1 - 1);
    }
    if (!group.count)
        return;

    char *who = name_group(&group);
    ARRAY_PUSH(outcome->warnings,
               must_format("%s went on to a program that was not recorded, as happens to one that "
                           "is static, set-user-ID, without LD_PRELOAD, or under MEMTRACE_DISABLE, "
                           "and to memtrace's own tools.",
                           who));
    free(who);
}

void losses_explain(const struct losses *losses, struct trace_outcome *outcome)
{
    const struct job *job = &outcome->job;

    explain_damage(losses, outcome);
    if (outcome->complete && !losses->still_growing && !job->unrecorded_processes &&
        !job->forgotten_processes)
        explain_unseen_programs(losses, outcome);
    explain_stops(losses, outcome);
    for (size_t i = 0; i < losses->notices.list.count; i++) {
        const struct notice *notice = &losses->notices.list.items[i];

        outcome->complete &= !notice->is_loss;
        /* Only a trace with a family says apart whether its samples are whole. */
        if (notice->is_loss)
            outcome->gaps |= job->family.is_known ? GAP_BLOCKS : GAP_EVENTS;
        ARRAY_PUSH(outcome->warnings, must_strdup(notice->text));
    }
    if (job->unrecorded_processes)
        lose(outcome, must_format("%" PRIu64 " of the job's processes could not be recorded.",
                                  job->unrecorded_processes));
    explain_untraced(outcome);
    outcome->gaps |= job->family.was_unwatched ? GAP_SAMPLES : 0;
    outcome->gaps |= job->forgotten_processes && outcome->wrapped ? GAP_PROCESSES : 0;
    if (outcome->gaps & GAP_PROCESSES)
        ARRAY_PUSH(outcome->warnings,
                   must_format("Up to %" PRIu64 " processes that ended before the part that the "
                               "ring kept are not listed.",
                               job->forgotten_processes));
    if (losses->oversize)
        ARRAY_PUSH(
            outcome->warnings,
            must_format("The trace outgrew MEMTRACE_MAX_SIZE (%" PRIu64 " bytes), which "
                        "cannot hold two checkpoints of this job and the events between them.",
                        job->max_size));
}
