/* The summary's opening, in words: what ran, and where it peaked. */
#include <inttypes.h>
#include <stdlib.h>

#include "text/verdict.h"
#include "view/terminal/summary/sections.h"

static void add_command(struct screen *screen, const struct process_model *process)
{
    if (!process->command.count)
        screen_add(screen, "(no command line)");
    /* Each argument takes a column at least, so the rest would be cut off. */
    for (size_t i = 0; i < process->command.count && i < SCREEN_COLUMNS; i++) {
        char *word = text_shell_quoted(process->command.items[i]);
        screen_add(screen, "%s%s", i ? " " : "", word);
        free(word);
    }
    screen_end_row(screen);
}

void add_heading(struct summary *summary)
{
    const struct model *model = summary->model;
    const struct process_model *lead = summary->focus->lead.process;
    struct screen *screen = &summary->screen;

    add_command(screen, lead);
    screen_add(screen, "%s", steps_phrase(lead).text);
    screen_add(screen, ", %s, pid %" PRIu32, show_duration(lead->end_us - lead->start_us).text,
               lead->pid);
    if (lead->rank != NO_RANK)
        screen_add(screen, ", rank %" PRId64, lead->rank);
    if (model->job_process_count > 1)
        screen_add(screen, ", one of %s processes", show_count(model->job_process_count).text);
    if (lead->number > 1 && model->processes.items[0].number == 1)
        screen_add(screen, ", started by %s", program_phrase(&model->processes.items[0]).text);
    screen_end_row(screen);
    screen_gap(screen);
}

/* Takes the text, which may be NULL. */
static void add_paragraph(struct screen *screen, char *text, int most_rows)
{
    if (!text)
        return;
    screen_add(screen, "%s", text);
    screen_end_paragraph(screen, 2, most_rows);
    free(text);
}

void add_ends(struct summary *summary)
{
    add_paragraph(&summary->screen, describe_ending(summary->model, summary->focus), 2);
    add_paragraph(&summary->screen, describe_oom_kill(summary->model, summary->focus), 2);
}

void add_caveats(struct summary *summary)
{
    struct paragraphs notes = {0};

    add_trace_notes(&notes, summary->model, summary->focus, summary->room.notices);
    for (size_t i = 0; i < notes.list.count; i++)
        add_paragraph(&summary->screen, notes.list.items[i], 3);
    free(notes.list.items);
}

void add_untraced(struct summary *summary)
{
    const struct run_model *run = &summary->model->run;

    /* A mere helper gives way to the chart. */
    if (!run->untraced.count || summary->room.is_tightest ||
        (!untraced_is_loss(&run->untraced.items[0].process) && summary->room.chart_rows < 4))
        return;
    add_paragraph(&summary->screen, describe_untraced(summary->model), 2);
}

static void add_split(struct screen *screen, const struct peak_model *peak)
{
    static const enum block_class parts[] = {CLASS_PERSISTENT, CLASS_TEMPORARY, CLASS_UNDECIDED};
    const char *separator = ": ";

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        uint64_t bytes = peak->class_bytes[parts[i]];
        if (!bytes)
            continue;
        screen_add(screen, "%s%s %s", separator, show_share(bytes, peak->bytes).text,
                   class_name(parts[i]));
        separator = ", ";
    }
}

void add_peak(struct summary *summary)
{
    struct place lead = summary->focus->lead;
    struct screen *screen = &summary->screen;

    if (!lead.space)
        return;
    const struct peak_model *peak = &lead.space->peak;
    if (!peak->bytes) {
        screen_add(screen, "%s held no memory.", space_phrase(lead.space).text);
        screen_end_row(screen);
        return;
    }
    screen_add(screen, "%s peaked at %s%s%s%s", space_phrase(lead.space).text,
               has_estimates(lead.space) ? "an estimated " : "", show_bytes(peak->bytes).text,
               lead.space->kind == SPACE_ADDRESSES ? " of address space" : "",
               when(lead.process, peak->step, peak->time_us).text);
    if (peak->split_known) {
        add_split(screen, peak);
        screen_add(screen, classes_are_guessed(lead.process) ? " (a guess)." : ".");
    } else {
        screen_add(screen, "; its split by class is no longer known.");
    }
    screen_end_paragraph(screen, 2, 2);
}
