/* The part of the verdict on failed allocations: what failed, why, and what to try. */
#include <inttypes.h>

#include "view/sections.h"

static bool is_from(const struct space_model *space, const char *framework)
{
    return strncmp(space->name, framework, strlen(framework)) == 0;
}

/* Whether such a framework's pool lies on the device of the failure. */
static bool device_serves(const struct focus *focus, const char *framework)
{
    const struct process_model *process = focus->failed_in.process;

    for (size_t i = 0; i < process->spaces.count; i++) {
        const struct space_model *space = &process->spaces.items[i];
        if (space->device == focus->failure->shortage.ordinal && is_from(space, framework))
            return true;
    }
    return false;
}

static void add_slack(struct screen *screen, const struct shortage *shortage)
{
    const struct layers *layers = &shortage->layers;

    if (shortage->has_pool && is_known(layers->slack_bytes)) {
        screen_add(screen, " Inside the pool %s was free", show_bytes(layers->slack_bytes).text);
        if (is_known(layers->largest_gap_bytes))
            screen_add(screen, ", and its largest gap was %s",
                       show_bytes(layers->largest_gap_bytes).text);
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
    uint64_t gap = shortage->layers.largest_gap_bytes;

    screen_add(screen, "  The cause is fragmentation.");
    add_slack(screen, shortage);
    if (is_known(gap) && gap >= failure->bytes)
        screen_add(screen, " The pool may keep that gap for another stream, size or graph.");
    else if (shortage->layers.slack_bytes < failure->bytes)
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
    add_slack(screen, shortage);
}

static const char *against_fragmentation(const struct focus *focus)
{
    if (device_serves(focus, "tf:"))
        return "TF_GPU_ALLOCATOR=cuda_malloc_async, or fewer distinct input shapes";
    if (!device_serves(focus, "torch:"))
        return "giving long-lived blocks segments of their own, or using fewer distinct sizes";
    if (focus->failure->shortage.layers.expandable)
        return "fewer distinct input shapes, or a slightly smaller batch";
    return "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or fewer distinct input shapes";
}

static const char *against_full_device(const struct focus *focus)
{
    const struct shortage *shortage = &focus->failure->shortage;
    const struct layers *layers = &shortage->layers;

    if (is_known(shortage->capacity_bytes) && focus->failure->bytes > shortage->capacity_bytes)
        return "checking the shapes behind that request, or making it in pieces";
    if (shortage->has_pool && is_known(layers->other_bytes) &&
        layers->other_bytes > layers->tensor_bytes)
        return "smaller workspaces and buffers in the other libraries, which hold more than the "
               "pool";
    return "a smaller batch, lower precision or recomputed activations; a rising floor means a "
           "leak";
}

static const char *advice_for(const struct focus *focus)
{
    switch (focus->failure->cause) {
    case CAUSE_FRAGMENTATION:
        return against_fragmentation(focus);
    case CAUSE_HELD_ELSEWHERE:
        return "nvidia-smi to see who holds it, and CUDA_VISIBLE_DEVICES to choose another device";
    case CAUSE_KEPT_BY_POOL:
        if (device_serves(focus, "torch:"))
            return "torch.cuda.empty_cache() before that call";
        return device_serves(focus, "tf:")
                   ? "TF_FORCE_GPU_ALLOW_GROWTH=true"
                   : "giving the pool's empty segments back before that call";
    case CAUSE_FULL_POOL:
        if (device_serves(focus, "torch:"))
            return "a smaller batch, or a higher torch.cuda.set_per_process_memory_fraction()";
        return "a smaller batch, or a higher limit for the pool";
    case CAUSE_UNKNOWN:
        return "printing the call's error code: an earlier fault, a bad argument or a limit can do "
               "this";
    default:
        return against_full_device(focus);
    }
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
    if (focus->refused_count > 1)
        screen_add(screen, " %s refusals in all.", show_count(focus->refused_count).text);
    screen_end_paragraph(screen, 2, 2);
    if (failure->cause == CAUSE_NONE)
        return;
    explain(screen, focus);
    screen_end_paragraph(screen, 2, 3);
    screen_add(screen, "  Try %s.", advice_for(focus));
    screen_end_paragraph(screen, 2, 2);
}

void add_refusal(struct summary *summary)
{
    const struct focus *focus = summary->focus;
    struct screen *screen = &summary->screen;

    if (focus->failure) {
        add_failure(summary);
    } else if (focus->refused_count) {
        screen_add(screen, "! %s refused, in a part of the run whose failures are not listed.",
                   show_amount(focus->refused_count, "allocation was", "allocations were").text);
        screen_end_row(screen);
    } else if (focus->recovered_count) {
        screen_add(screen, "Device memory is tight: %s only on another try.",
                   show_amount(focus->recovered_count, "request to the driver was met",
                               "requests to the driver were met")
                       .text);
        screen_end_row(screen);
    }
}
