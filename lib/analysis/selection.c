#include "analysis/selection.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/findings.h"
#include "base/append.h"
#include "base/sorting.h"

#define MAX_LISTED 12

/* Distinct values for a message. One more than are listed is kept, to know that there are more. */
static void list_text(struct names *list, const char *text)
{
    if (list->texts.count <= MAX_LISTED)
        names_index(list, text);
}

static void list_number(struct names *list, uint64_t number)
{
    char text[24];

    snprintf(text, sizeof(text), "%" PRIu64, number);
    list_text(list, text);
}

static char *joined(const struct names *list)
{
    char *text = must_strdup(list->texts.count ? list->texts.items[0] : "none");

    for (size_t i = 1; i < list->texts.count; i++)
        append_format(&text, ", %s", i < MAX_LISTED ? list->texts.items[i] : "...");
    return text;
}

/* Clears both lists. */
static char *mismatch(const char *what, struct names *asked, struct names *present)
{
    char *asked_text = joined(asked), *present_text = joined(present);
    char *message = must_format("--%s %s matches nothing; the %ss are: %s", what, asked_text, what,
                                present_text);

    free(asked_text);
    free(present_text);
    names_clear(asked);
    names_clear(present);
    return message;
}

static char *check_numbers(const char *what, const struct numbers *wanted,
                           struct offered_numbers *offer)
{
    struct names asked = {0}, present = {0};

    if (!wanted->count || offer->matched)
        return NULL;
    for (size_t i = 0; i < wanted->count; i++)
        list_number(&asked, wanted->items[i]);
    sort_u64(offer->present.items, offer->present.count);
    for (size_t i = 0; i < offer->present.count; i++)
        list_number(&present, offer->present.items[i]);
    return mismatch(what, &asked, &present);
}

static bool is_among(const struct numbers *wanted, int64_t key)
{
    for (size_t i = 0; i < wanted->count; i++) {
        if (key >= 0 && (uint64_t)key == wanted->items[i])
            return true;
    }
    return !wanted->count;
}

static bool passes(const struct numbers *wanted, int64_t key, struct offered_numbers *offer)
{
    bool matches = is_among(wanted, key);

    if (wanted->count && key >= 0) {
        ARRAY_PUSH(offer->present, (uint64_t)key);
        offer->matched |= matches;
    }
    return matches;
}

bool selection_has_process(const struct selection *selection, uint32_t pid, int64_t rank)
{
    return is_among(&selection->pids, pid) && is_among(&selection->ranks, rank);
}

bool selection_has_space(const struct selection *selection, const char *name)
{
    for (size_t i = 0; i < selection->spaces.count; i++) {
        if (strcmp(selection->spaces.items[i], name) == 0)
            return true;
    }
    return !selection->spaces.count;
}

static bool uses_device(const struct space_model *space, uint32_t ordinal)
{
    for (size_t i = 0; i < space->failures.count; i++) {
        const struct failure *failure = &space->failures.items[i];
        if (failure->cause != CAUSE_NONE && failure->shortage.ordinal == ordinal)
            return true;
    }
    return space->device == ordinal;
}

static void drop_unused_devices(struct process_model *process)
{
    size_t kept = 0;

    for (size_t i = 0; i < process->devices.count; i++) {
        bool used = false;
        for (size_t j = 0; j < process->spaces.count && !used; j++)
            used = uses_device(&process->spaces.items[j], process->devices.items[i].ordinal);
        if (used)
            process->devices.items[kept++] = process->devices.items[i];
    }
    process->devices.count = kept;
}

static void keep_findings(struct process_model *process, const struct selection *selection)
{
    size_t kept = 0;

    if (!process->findings)
        return;
    for (size_t i = 0; i < process->findings->list.count; i++) {
        if (selection_has_space(selection, process->findings->list.items[i].space))
            process->findings->list.items[kept++] = process->findings->list.items[i];
    }
    process->findings->list.count = kept;
}

static void keep_spaces(struct process_model *process, const struct selection *selection,
                        struct offer *offer)
{
    size_t kept = 0;

    for (size_t i = 0; i < process->spaces.count; i++) {
        struct space_model *space = &process->spaces.items[i];
        list_text(&offer->spaces, space->name);
        if (selection_has_space(selection, space->name))
            process->spaces.items[kept++] = *space;
        else
            space_model_clear(space);
    }
    process->spaces.count = kept;
    drop_unused_devices(process);
    keep_findings(process, selection);
    offer->space_matched |= kept > 0;
}

void select_processes(struct model *model, const struct selection *selection, struct offer *offer)
{
    size_t kept = 0;

    for (size_t i = 0; i < model->processes.count; i++) {
        struct process_model *process = &model->processes.items[i];

        if (!passes(&selection->pids, process->pid, &offer->pids) ||
            !passes(&selection->ranks, process->rank, &offer->ranks)) {
            process_model_clear(process);
            continue;
        }
        if (selection->spaces.count)
            keep_spaces(process, selection, offer);
        model->processes.items[kept++] = *process;
    }
    model->processes.count = kept;
}

static void keep_peaks(struct model *model, const struct selection *selection)
{
    size_t kept = 0;

    for (size_t i = 0; i < model->job_peaks.count; i++) {
        if (selection_has_space(selection, model->job_peaks.items[i].space))
            model->job_peaks.items[kept++] = model->job_peaks.items[i];
    }
    model->job_peaks.count = kept;
    for (size_t i = 0; i < model->run.nodes.count; i++) {
        struct run_node *node = &model->run.nodes.items[i];

        kept = 0;
        for (size_t j = 0; j < node->peaks.count; j++) {
            const char *space = node->peaks.items[j].space;
            if (selection_has_space(selection, space) || strcmp(space, PSS_LEVEL) == 0)
                node->peaks.items[kept++] = node->peaks.items[j];
        }
        node->peaks.count = kept;
    }
}

static char *check_spaces(struct model *model, const struct selection *selection,
                          struct offer *offer)
{
    struct names asked = {0};

    if (!selection->spaces.count)
        return NULL;
    keep_peaks(model, selection);
    model->some_spaces = true;
    if (offer->space_matched)
        return NULL;
    for (size_t i = 0; i < selection->spaces.count; i++)
        list_text(&asked, selection->spaces.items[i]);
    return mismatch("space", &asked, &offer->spaces);
}

static char *steps_on_offer(const struct process_model *process)
{
    uint32_t first = process->first_seen_step, count = process->step_count;

    if (!count)
        return must_strdup("no steps were marked or found");
    if (first == count)
        return must_format("the trace has kept the begin of none of its %" PRIu32 " steps", count);
    if (process->seen_steps < count - first) {
        return must_format("of the steps from %" PRIu32 " to %" PRIu32
                           ", the damaged trace has kept "
                           "the begin of only %" PRIu32,
                           first, count - 1, process->seen_steps);
    }
    if (first + 1 == count)
        return must_format("the only step%s is %" PRIu32, first ? " kept" : "", first);
    return must_format("the steps%s are %" PRIu32 " to %" PRIu32, first ? " kept" : "", first,
                       count - 1);
}

static char *check_steps(const struct model *model)
{
    const struct scope *scope = &model->scope;
    const struct process_model *longest = NULL;

    for (size_t i = 0; scope->some_steps && i < model->processes.count; i++) {
        const struct process_model *process = &model->processes.items[i];
        if (process->steps.count && process->spaces.count)
            return NULL;
        if (process->spaces.count && (!longest || process->step_count > longest->step_count))
            longest = process;
    }
    if (!longest)
        return NULL;

    char end[24] = "";
    if (scope->end_step == UINT64_MAX)
        end[0] = ':';
    else if (scope->end_step != scope->first_step + 1)
        snprintf(end, sizeof(end), ":%" PRIu64, scope->end_step);
    char *offer = steps_on_offer(longest);
    char *message =
        must_format("--steps %" PRIu64 "%s matches nothing; %s", scope->first_step, end, offer);
    free(offer);
    return message;
}

static char *check_step_name(const struct model *model)
{
    const char *name = NULL;

    for (size_t i = 0; i < model->processes.count; i++) {
        const struct stepping *stepping = &model->processes.items[i].stepping;
        if (stepping->source == STEPS_NAMED || stepping->source == STEPS_API)
            return NULL;
        name = stepping->name;
    }
    return name ? must_format("--step-at %s matches nothing: no range has that name, and no "
                              "function in the recorded stacks. --by range and --by function list "
                              "some; MEMTRACE_STACKS=all records the stacks of small blocks too",
                              name)
                : NULL;
}

static char *check_clock(const struct model *model)
{
    bool has_marks = false;

    if (!model->on_gpu_clock)
        return NULL;
    for (size_t i = 0; i < model->processes.count; i++) {
        if (model->processes.items[i].lag.answered)
            return NULL;
        has_marks |= model->processes.items[i].lag.marks > 0;
    }
    bool narrowed = model->scope.some_steps || model->processes.count < model->job_process_count;
    return must_format("--clock gpu needs GPU times, and %s has none: %s",
                       narrowed ? "this part of the trace" : "the trace",
                       has_marks ? "the GPU was never seen to reach a mark"
                                 : "run a program that uses CUDA, and marks steps or ranges or "
                                   "allocates in stream order, with MEMTRACE_GPU_TIME=1");
}

char *finish_selection(struct model *model, const struct selection *selection, struct offer *offer)
{
    char *message = check_numbers("pid", &selection->pids, &offer->pids);

    if (!message)
        message = check_numbers("rank", &selection->ranks, &offer->ranks);
    if (!message)
        message = check_spaces(model, selection, offer);
    if (!message)
        message = check_step_name(model);
    if (!message)
        message = check_steps(model);
    return message ? message : check_clock(model);
}

void offer_clear(struct offer *offer)
{
    free(offer->pids.present.items);
    free(offer->ranks.present.items);
    names_clear(&offer->spaces);
}
