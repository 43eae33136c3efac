/* The summary's row on the job's processes that were not traced. */
#include <inttypes.h>

#include "view/terminal/summary/sections.h"

#define MOST_NAMED 3

static bool is_named_before(const struct run_model *run, size_t index)
{
    const char *name = untraced_program(&run->untraced.items[index].process);

    for (size_t i = 0; i < index; i++) {
        if (strcmp(untraced_program(&run->untraced.items[i].process), name) == 0)
            return !untraced_is_loss(&run->untraced.items[index].process);
    }
    return false;
}

static void add_program(struct screen *screen, const struct untraced_process *process)
{
    const char *name = untraced_program(process);

    screen_add(screen, "%s", phrase_of(*name ? name : "(unnamed)", NAME_COLUMNS).text);
    if (process->peak_bytes)
        screen_add(screen, " (%s%s)", process->flags & UNTRACED_IS_ESTIMATED ? "about " : "",
                   show_bytes(process->peak_bytes).text);
}

void add_untraced(struct summary *summary)
{
    const struct model *model = summary->model;
    const struct run_model *run = &model->run;
    struct screen *screen = &summary->screen;
    size_t named = 0;

    if (!run->untraced.count || model->processes.count != model->job_process_count ||
        summary->room.is_tightest)
        return;
    /* A mere helper gives way to the chart. */
    if (!untraced_is_loss(&run->untraced.items[0].process) && summary->room.chart_rows < 4)
        return;
    screen_add(screen, "Not traced:");
    for (size_t i = 0; i < run->untraced.count && named < MOST_NAMED; i++) {
        if (is_named_before(run, i))
            continue;
        screen_add(screen, named++ ? ", " : " ");
        add_program(screen, &run->untraced.items[i].process);
    }
    if (run->untraced_count > named)
        screen_add(screen, "; %s processes in all", show_count(run->untraced_count).text);
    screen_add(screen, ".");
    screen_end_paragraph(screen, 2, 2);
}
