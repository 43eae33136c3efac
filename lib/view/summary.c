#include "view/summary.h"

#include "view/summary/sections.h"
#include "view/terminal.h"

#define SCREEN_ROWS 35

static void (*const sections[])(struct summary *) = {
    add_heading,         add_ends,        add_killer,        add_refusal, add_peak,
    add_capacity,        add_findings,    add_caveats,       add_spaces,  add_layers,
    add_other_processes, add_resident,    add_roles,         add_sites,   add_step_chart,
    add_step_time,       add_size_charts, add_next_commands,
};

/* From roomy to tight: the first that fits the screen is printed. */
static const struct room rooms[] = {
    {.spaces = 10,
     .groups = 4,
     .layers = 9,
     .notices = 3,
     .findings = 3,
     .sites = 6,
     .chart_rows = 5},
    {.spaces = 8,
     .groups = 3,
     .layers = 9,
     .notices = 3,
     .findings = 3,
     .sites = 5,
     .chart_rows = 4},
    {.spaces = 5,
     .groups = 2,
     .layers = 9,
     .notices = 2,
     .findings = 3,
     .sites = 5,
     .chart_rows = 4},
    {.spaces = 4,
     .groups = 2,
     .layers = 9,
     .notices = 2,
     .findings = 2,
     .sites = 4,
     .chart_rows = 3},
    {.spaces = 3,
     .groups = 1,
     .layers = 9,
     .notices = 2,
     .findings = 2,
     .sites = 4,
     .chart_rows = 3},
    {.spaces = 5, .groups = 2, .layers = 9, .notices = 2, .findings = 2, .sites = 4},
    {.spaces = 3, .groups = 1, .layers = 9, .notices = 2, .findings = 2, .sites = 3},
    {.spaces = 3, .groups = 1, .layers = 4, .notices = 1, .findings = 1, .sites = 3},
    {.spaces = 3,
     .groups = 1,
     .layers = 4,
     .notices = 1,
     .findings = 1,
     .sites = 3,
     .no_sizes = true},
    {.spaces = 2,
     .groups = 1,
     .layers = 2,
     .notices = 1,
     .findings = 1,
     .sites = 2,
     .no_charts = true},
    {.spaces = 1,
     .groups = 1,
     .layers = 1,
     .notices = 0,
     .findings = 1,
     .sites = 1,
     .no_charts = true},
};

static void lay_out(struct summary *summary, struct room room)
{
    screen_clear(&summary->screen);
    summary->room = room;
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        sections[i](summary);
}

void print_summary(FILE *out, const struct model *model, const char *trace_path)
{
    struct focus focus = focus_on(model);
    struct summary summary = {.model = model, .focus = &focus, .trace_path = trace_path};
    const struct screen *screen = &summary.screen;

    for (size_t i = 0; i < COUNT_OF(rooms); i++) {
        lay_out(&summary, rooms[i]);
        if (screen->rows.count <= SCREEN_ROWS)
            break;
    }
    /* As a last resort the empty rows go, from the bottom up. */
    size_t gaps = 0;
    for (size_t i = 0; i < screen->rows.count; i++)
        gaps += !*screen->rows.items[i];
    for (size_t i = 0; i < screen->rows.count; i++) {
        const char *row = screen->rows.items[i];
        if (*row || screen->rows.count - --gaps <= SCREEN_ROWS)
            terminal_print_row(out, row);
    }
    screen_clear(&summary.screen);
    focus_clear(&focus);
}
