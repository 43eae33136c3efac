/* The part of the verdict on failed allocations: what failed, why, and what to try. */
#include <inttypes.h>

#include "model/findings.h"
#include "text/advice.h"
#include "view/terminal/summary/sections.h"

static void add_cached(struct screen *screen, const struct shortage *shortage)
{
    const struct breakdown *breakdown = &shortage->breakdown;

    if (shortage->has_pool && is_known(breakdown->cached_bytes)) {
        screen_add(screen, " Inside the pool %s was free",
                   show_bytes(breakdown->cached_bytes).text);
        if (is_known(breakdown->largest_gap_bytes))
            screen_add(screen, ", and its largest gap was %s",
                       show_bytes(breakdown->largest_gap_bytes).text);
        screen_add(screen, ".");
    }
}

static void add_device_room(struct screen *screen, const struct failure *failure)
{
    const struct shortage *shortage = &failure->shortage;
    struct phrase capacity = show_bytes(shortage->capacity_bytes);

    if (!is_known(shortage->capacity_bytes))
        screen_add(screen, ".");
    else if (failure->bytes > shortage->capacity_bytes)
        screen_add(screen, ": the request is more than all its %s.", capacity.text);
    else if (is_known(shortage->free_bytes) && shortage->elsewhere_bytes)
        screen_add(screen,
                   ": %s of its %s was free, and CUDA's context or other processes held %s.",
                   show_bytes(shortage->free_bytes).text, capacity.text,
                   show_bytes(shortage->elsewhere_bytes).text);
    else if (is_known(shortage->free_bytes))
        screen_add(screen, ": %s of its %s was free.", show_bytes(shortage->free_bytes).text,
                   capacity.text);
    else
        screen_add(screen, ": it has %s in all.", capacity.text);
}

static void explain_fragmentation(struct screen *screen, const struct focus *focus)
{
    const struct failure *failure = focus->failure;
    const struct shortage *shortage = &failure->shortage;
    uint64_t gap = shortage->breakdown.largest_gap_bytes;

    screen_add(screen, "  The cause is fragmentation.");
    add_cached(screen, shortage);
    if (is_known(gap) && gap >= failure->bytes)
        screen_add(screen, " The pool may keep that gap for another stream, size or graph.");
    else if (shortage->breakdown.cached_bytes < failure->bytes)
        screen_add(screen, " The driver had another %s.", show_bytes(shortage->free_bytes).text);
}

static void explain(struct screen *screen, const struct focus *focus)
{
    const struct failure *failure = focus->failure;
    const struct shortage *shortage = &failure->shortage;

    switch (failure->cause) {
    case CAUSE_FRAGMENTATION:
        explain_fragmentation(screen, focus);
        return;
    case CAUSE_HELD_ELSEWHERE:
        screen_add(screen,
                   "  The device was full: other processes, or CUDA's own context, held %s of its "
                   "%s, and %s was free.",
                   show_bytes(shortage->elsewhere_bytes).text,
                   show_bytes(shortage->capacity_bytes).text,
                   show_bytes(shortage->free_bytes).text);
        break;
    case CAUSE_KEPT_BY_POOL:
        screen_add(screen, "  The device was full, but of memory that the pool kept for later.");
        break;
    case CAUSE_FULL_POOL:
        screen_add(screen, "  The pool was full, and was not seen to ask the driver for more.");
        break;
    case CAUSE_UNKNOWN:
        screen_add(screen, "  The driver had room");
        add_device_room(screen, failure);
        return;
    default:
        screen_add(screen, "  The device was full");
        add_device_room(screen, failure);
    }
    add_cached(screen, shortage);
}

static void add_failure(struct summary *summary)
{
    const struct focus *focus = summary->focus;
    const struct failure *failure = focus->failure;
    const struct process_model *process = focus->failed_in.process;
    struct screen *screen = &summary->screen;
    bool ran_out = failure->cause != CAUSE_NONE && failure->cause != CAUSE_UNKNOWN;

    screen_add(screen, "! %s%s refused %s", ran_out ? "Out of memory: " : "",
               space_phrase(focus->failed_in.space).text, show_bytes(failure->bytes).text);
    if (process != focus->lead.process)
        screen_add(screen, " to %s (pid %" PRIu32 ")", program_phrase(process).text, process->pid);
    screen_add(screen, "%s, with %s live.", when(process, failure->step, failure->time_us).text,
               show_bytes(failure->live_bytes).text);
    if (focus->unrecovered_count > 1)
        screen_add(screen, " %s refusals in all.", show_count(focus->unrecovered_count).text);
    screen_end_paragraph(screen, 2, 2);
    add_blame(screen, finding_of(process, "failed_allocation", focus->failed_in.space->name));
    if (failure->cause == CAUSE_NONE)
        return;
    explain(screen, focus);
    screen_end_paragraph(screen, 2, 3);
    add_blame(screen, finding_of(process, "fragmentation", focus->failed_in.space->name));
    screen_add(screen, "  Try %s.", advice_on_failure(process, failure));
    screen_end_paragraph(screen, 2, 2);
}

void add_refusal(struct summary *summary)
{
    const struct focus *focus = summary->focus;
    struct screen *screen = &summary->screen;

    if (focus->failure) {
        add_failure(summary);
    } else if (focus->unrecovered_count) {
        screen_add(
            screen, "! %s refused, in a part of the run whose failures are not listed.",
            show_amount(focus->unrecovered_count, "allocation was", "allocations were").text);
        screen_end_row(screen);
    } else if (focus->recovered_count) {
        screen_add(screen, "Device memory is tight: %s only on another try.",
                   show_amount(focus->recovered_count, "request to the driver was met",
                               "requests to the driver were met")
                       .text);
        screen_end_row(screen);
    }
}
