/* The part of the verdict on failed allocations: what failed, why, and what to try. */
#include <inttypes.h>

#include "model/findings.h"
#include "text/advice.h"
#include "view/terminal/summary/sections.h"

static void add_cached(struct screen *screen, const struct shortage *shortage)
{
    const struct breakdown *breakdown = &shortage->breakdown;

    if (shortage->has_pool && breakdown->cached_bytes && is_known(breakdown->cached_bytes)) {
        screen_add(screen, " The allocator's cache had %s unused",
                   show_bytes(breakdown->cached_bytes).text);
        if (is_known(breakdown->largest_gap_bytes))
            screen_add(screen, ", and its largest free piece was %s",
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
        screen_add(screen, ": the allocation is larger than its whole %s.", capacity.text);
    else if (is_known(shortage->free_bytes) && shortage->elsewhere_bytes)
        screen_add(screen, ": %s of its %s was free, and other processes or CUDA itself used %s.",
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

    screen_add(
        screen,
        "  The cause is fragmentation: there was enough free memory, but not in one usable piece.");
    add_cached(screen, shortage);
    if (is_known(gap) && gap >= failure->bytes)
        screen_add(
            screen,
            " That piece may be set aside for another CUDA stream, another size or a CUDA graph.");
    else if (shortage->breakdown.cached_bytes < failure->bytes)
        screen_add(screen, " Another %s was free on the GPU.",
                   show_bytes(shortage->free_bytes).text);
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
                   "  The GPU did not have room: other processes or CUDA itself used %s of its %s, "
                   "and %s was free.",
                   show_bytes(shortage->elsewhere_bytes).text,
                   show_bytes(shortage->capacity_bytes).text,
                   show_bytes(shortage->free_bytes).text);
        break;
    case CAUSE_KEPT_BY_POOL:
        screen_add(screen, "  The GPU was full, but only because of cached memory, which other "
                           "libraries cannot use.");
        break;
    case CAUSE_FULL_POOL:
        screen_add(screen, "  The allocator seems to have reached a limit of its own: it did not "
                           "ask the GPU for more memory.");
        break;
    case CAUSE_UNKNOWN:
        screen_add(screen, "  The GPU had enough room");
        add_device_room(screen, failure);
        return;
    default:
        screen_add(screen, "  The GPU did not have room");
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

    if (ran_out)
        screen_add(screen, "! Out of memory on GPU %" PRIu32 ": an", failure->shortage.ordinal);
    else
        screen_add(screen, "! An");
    screen_add(screen, " allocation of %s failed", show_bytes(failure->bytes).text);
    if (process != focus->lead.process)
        screen_add(screen, " in %s (pid %" PRIu32 ")", program_phrase(process).text, process->pid);
    screen_add(
        screen, "%s, with %s of %s in use.", when(process, failure->step, failure->time_us).text,
        show_bytes(failure->live_bytes).text, space_title(focus->failed_in.space->name).text);
    if (focus->unrecovered_count > 1)
        screen_add(screen, " In all, %s allocations failed.",
                   show_count(focus->unrecovered_count).text);
    screen_end_paragraph(screen, 2, 3);
    add_blame(screen, finding_of(process, "failed_allocation", focus->failed_in.space->name));
    if (failure->cause != CAUSE_NONE) {
        explain(screen, focus);
        screen_end_paragraph(screen, 2, 3);
        add_blame(screen, finding_of(process, "fragmentation", focus->failed_in.space->name));
    }
    screen_add(screen, "  Try %s.", advice_on_failure(process, failure));
    screen_end_paragraph(screen, 2, 2);
    screen_gap(screen);
}

void add_refusal(struct summary *summary)
{
    const struct focus *focus = summary->focus;
    struct screen *screen = &summary->screen;

    if (focus->failure) {
        add_failure(summary);
    } else if (focus->unrecovered_count) {
        screen_add(screen,
                   "! %s failed, in a part of the run whose details the trace no longer has.",
                   show_amount(focus->unrecovered_count, "allocation", "allocations").text);
        screen_end_row(screen);
    } else if (focus->recovered_count) {
        screen_add(screen, "GPU memory is tight: %s failed at first, and succeeded on a retry.",
                   show_amount(focus->recovered_count, "allocation", "allocations").text);
        screen_end_row(screen);
    }
}
