#include "view/page/shown_processes.h"

#include <stdlib.h>

#include "model/findings.h"

#define MIN_LEAD_SPACES 32

/* A failed allocation or a finding counts for more than size, so that the one rank that failed is
 * always on the page. */
static int urgency_of(const struct process_model *process)
{
    for (size_t i = 0; i < process->spaces.count; i++) {
        if (unrecovered_count(&process->spaces.items[i]))
            return 2;
    }
    return finding_count(process) > 0;
}

static int by_importance(const void *left, const void *right)
{
    const struct process_model *a = ((const struct shown_process *)left)->process;
    const struct process_model *b = ((const struct shown_process *)right)->process;
    int order = urgency_of(b) - urgency_of(a);

    order = order ? order : compare_as_main(b, a);
    return order ? order : (a > b) - (a < b);
}

static int by_peak(const void *left, const void *right)
{
    const struct space_model *a = *(const struct space_model *const *)left;
    const struct space_model *b = *(const struct space_model *const *)right;
    bool a_is_memory = a->kind != SPACE_ADDRESSES, b_is_memory = b->kind != SPACE_ADDRESSES;

    if (a_is_memory != b_is_memory)
        return b_is_memory - a_is_memory;
    if (a->peak.bytes != b->peak.bytes)
        return a->peak.bytes < b->peak.bytes ? 1 : -1;
    return (a > b) - (a < b);
}

static void list_spaces(struct shown_process *entry, const struct space_model *first)
{
    if (!first)
        return;
    ARRAY_PUSH(entry->spaces, first);
    for (size_t i = 0; i < entry->process->spaces.count; i++) {
        if (&entry->process->spaces.items[i] != first)
            ARRAY_PUSH(entry->spaces, &entry->process->spaces.items[i]);
    }
    qsort(entry->spaces.items + 1, entry->spaces.count - 1, sizeof(struct space_model *), by_peak);
}

static size_t spaces_kept(const struct shown_processes *shown, size_t entry, size_t each)
{
    size_t most = entry == 0 && each < MIN_LEAD_SPACES ? MIN_LEAD_SPACES : each;
    size_t count = shown->entries.items[entry].spaces.count;

    return count < most ? count : most;
}

/* Lowers the number of spaces that each process may show until they all fit. */
static void limit_spaces(struct shown_processes *shown)
{
    size_t each = MAX_PAGE_SPACES + 1, total;

    do {
        each--;
        total = 0;
        for (size_t i = 0; i < shown->entries.count; i++)
            total += spaces_kept(shown, i, each);
    } while (total > MAX_PAGE_SPACES);
    for (size_t i = 0; i < shown->entries.count; i++)
        shown->entries.items[i].spaces.count = spaces_kept(shown, i, each);
}

struct shown_processes shown_processes_of(const struct model *model)
{
    struct shown_processes shown = {.focus = focus_on(model)};
    struct process_space main_space = shown.focus.main;

    ARRAY_PUSH(shown.entries, (struct shown_process){.process = main_space.process});
    for (size_t i = 0; i < model->processes.count; i++) {
        const struct process_model *process = &model->processes.items[i];

        if (process != main_space.process)
            ARRAY_PUSH(shown.entries, (struct shown_process){.process = process});
    }

    struct shown_process *entries = shown.entries.items;
    qsort(entries + 1, shown.entries.count - 1, sizeof(*entries), by_importance);
    if (shown.entries.count > MAX_PAGE_PROCESSES)
        shown.entries.count = MAX_PAGE_PROCESSES;
    for (size_t i = 0; i < shown.entries.count; i++)
        list_spaces(&entries[i], i ? main_space_of(entries[i].process).space : main_space.space);
    limit_spaces(&shown);
    return shown;
}

void shown_processes_clear(struct shown_processes *shown)
{
    for (size_t i = 0; i < shown->entries.count; i++)
        free(shown->entries.items[i].spaces.items);
    free(shown->entries.items);
    focus_clear(&shown->focus);
}
