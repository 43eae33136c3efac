/* The summary's opening, in words: what ran, how it ended, and where it peaked. */
#include <inttypes.h>
#include <stdlib.h>

#include "view/summary/sections.h"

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

static const char *why_stopped(enum stop_cause cause)
{
    switch (cause) {
    case STOP_MAX_STEPS:
        return ", as MEMTRACE_MAX_STEPS asked";
    case STOP_COLLECTOR_GONE:
    case STOP_COLLECTOR_SILENT:
    case STOP_COLLECTOR_FAILED:
        return " because the collector failed";
    case STOP_SPOOL_FULL:
        return " because the spool could not grow";
    case STOP_SPOOL_DAMAGED:
        return " because the spool was damaged";
    default:
        return "";
    }
}

static void add_own_end(struct screen *screen, const struct process_model *process, bool complete)
{
    const struct process_status *status = &process->status;
    struct phrase step = in_step(process->end_step);

    switch (status->end) {
    case END_EXIT:
        if (status->exit_code)
            screen_add(screen, "! It exited with status %" PRIu32 "%s.", status->exit_code,
                       step.text);
        else
            screen_add(screen, "It exited normally.");
        break;
    case END_EXEC:
        screen_add(screen, "It became another program through exec.");
        break;
    case END_KILLED:
        screen_add(screen, "! It was killed%s: a signal, a crash or the out-of-memory killer.",
                   step.text);
        break;
    case END_STOPPED:
        screen_add(screen, "Recording stopped%s%s.", step.text, why_stopped(status->stop_cause));
        break;
    case END_RUNNING:
        if (complete)
            screen_add(screen, "It is still running%s%s.", *step.text ? "," : "", step.text);
        else
            screen_add(screen, "It was still running where the trace ends%s%s.",
                       *step.text ? "," : "", step.text);
        break;
    }
}

void add_ends(struct summary *summary)
{
    const struct focus *focus = summary->focus;
    const struct process_model *root = focus->root;
    struct screen *screen = &summary->screen;

    add_own_end(screen, focus->lead.process, summary->model->complete);
    if (root != focus->lead.process) {
        struct phrase name = program_phrase(root);
        if (root->status.end == END_EXIT && root->status.exit_code)
            screen_add(screen, " %s exited with status %" PRIu32 ".", name.text,
                       root->status.exit_code);
        else if (root->status.end == END_KILLED)
            screen_add(screen, " %s was killed.", name.text);
        else if (root->status.end == END_RUNNING)
            screen_add(screen, " %s is still running.", name.text);
    }
    if (focus->others_killed) {
        screen_add(screen, " %s killed.",
                   show_amount(focus->others_killed, "other process was", "others were").text);
    }
    if (focus->others_running) {
        screen_add(screen, " %s still running.",
                   show_amount(focus->others_running, "other process is", "others are").text);
    }
    screen_end_paragraph(screen, 2, 2);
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
