#include "analysis/focus.h"

#include <stdlib.h>

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static bool uses_device(const struct space_model *space)
{
    return space_is_on_device(space) && space->peak.bytes > 0;
}

/* Positive if a matters more. Memory that ran out comes first, then the scarcer kind. */
static int compare_spaces(const struct space_model *a, const struct space_model *b)
{
    if (!a || !b)
        return compare(a != NULL, b != NULL);

    int order = compare(a->failure_count > 0, b->failure_count > 0);
    if (!order)
        order = compare(uses_device(a), uses_device(b));
    return order ? order : compare(a->peak.bytes, b->peak.bytes);
}

static int by_importance(const void *left, const void *right)
{
    const struct space_model *a = *(const struct space_model *const *)left;
    const struct space_model *b = *(const struct space_model *const *)right;
    int order = compare_spaces(b, a);

    return order ? order : strcmp(a->name, b->name);
}

static struct place place_of(const struct process_model *process)
{
    struct place place = {process, NULL};

    for (size_t i = 0; i < process->spaces.count; i++) {
        if (compare_spaces(&process->spaces.items[i], place.space) > 0)
            place.space = &process->spaces.items[i];
    }
    return place;
}

/* Positive if a is the better lead: the process that trains, and not one that only led to it. */
static int compare_leads(struct place a, struct place b)
{
    int order = compare(a.space != NULL, b.space != NULL);

    if (!order)
        order = compare(a.process->steps.count > 0, b.process->steps.count > 0);
    if (!order)
        order = compare(a.process->step_count > 0, b.process->step_count > 0);
    return order ? order : compare_spaces(a.space, b.space);
}

const char *program_of(const struct process_model *process)
{
    const char *path = process->command.count ? process->command.items[0] : "";
    const char *slash = strrchr(path, '/');

    return slash && slash[1] ? slash + 1 : path;
}

static int by_fullest(const void *left, const void *right)
{
    const struct process_group *a = left, *b = right;
    int order = compare_spaces(b->fullest.space, a->fullest.space);

    return order ? order : compare(a->fullest.process->number, b->fullest.process->number);
}

static void group_others(struct focus *focus, const struct model *model)
{
    struct names programs = {0};

    for (size_t i = 0; i < model->processes.count; i++) {
        struct place place = place_of(&model->processes.items[i]);
        if (place.process == focus->lead.process || !place.space)
            continue;

        uint32_t index = names_index(&programs, program_of(place.process));
        if (index >= focus->others.count) {
            ARRAY_PUSH(focus->others, (struct process_group){place, 1});
            continue;
        }
        struct process_group *group = &focus->others.items[index];
        group->count++;
        if (compare_spaces(place.space, group->fullest.space) > 0)
            group->fullest = place;
    }
    names_clear(&programs);
    if (focus->others.count)
        qsort(focus->others.items, focus->others.count, sizeof(struct process_group), by_fullest);
}

static void note_failures(struct focus *focus, const struct process_model *process, size_t index)
{
    const struct space_model *space = process->spaces.items + index;

    focus->failure_count += space->failure_count;
    if (!space->failures.count || focus->failed_in.space == focus->lead.space)
        return;
    const struct failure *last = &space->failures.items[space->failures.count - 1];
    if (!focus->failure || space == focus->lead.space || last->time_us >= focus->failure->time_us) {
        focus->failure = last;
        focus->failed_in = (struct place){process, space};
    }
}

static void note_troubles(struct focus *focus, const struct process_model *process)
{
    for (size_t i = 0; i < process->spaces.count; i++)
        note_failures(focus, process, i);
    if (process != focus->lead.process && process != focus->root) {
        focus->others_killed += process->status.end == END_KILLED;
        focus->others_running += process->status.end == END_RUNNING;
    }
}

struct focus focus_on(const struct model *model)
{
    const struct process_model *processes = model->processes.items;
    struct focus focus = {.lead = place_of(&processes[0]), .root = &processes[0]};

    for (size_t i = 1; i < model->processes.count; i++) {
        struct place place = place_of(&processes[i]);
        if (compare_leads(place, focus.lead) > 0)
            focus.lead = place;
        if (focus.root->status.end == END_EXEC && processes[i].pid == focus.root->pid)
            focus.root = &processes[i];
    }
    for (size_t i = 0; i < focus.lead.process->spaces.count; i++)
        ARRAY_PUSH(focus.spaces, &focus.lead.process->spaces.items[i]);
    if (focus.spaces.count) {
        qsort(focus.spaces.items, focus.spaces.count, sizeof(const struct space_model *),
              by_importance);
        focus.lead.space = focus.spaces.items[0];
    }
    group_others(&focus, model);
    for (size_t i = 0; i < model->processes.count; i++)
        note_troubles(&focus, &processes[i]);
    return focus;
}

void focus_clear(struct focus *focus)
{
    free(focus->spaces.items);
    free(focus->others.items);
}
