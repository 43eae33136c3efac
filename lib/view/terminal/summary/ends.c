/* The summary's sentences on how the job and its processes ended. */
#include <inttypes.h>
#include <signal.h>

#include "model/ending.h"
#include "model/resident.h"
#include "view/terminal/summary/sections.h"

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

static struct phrase sender_phrase(const struct process_model *process)
{
    return phrase_of(*process->member.sender ? process->member.sender : "another process",
                     NAME_COLUMNS);
}

/* What follows the subject, as in "crashed in step 3 with SIGSEGV". */
static struct phrase death_phrase(const struct process_model *process, const char *step)
{
    const struct process_status *status = &process->status;
    struct phrase signal = signal_phrase(status->signal);

    if (process->resident && process->resident->oom_killed)
        return phrase_format("was killed%s", step);
    if (!status->signal)
        return phrase_format("was killed%s; the cause is unknown", step);
    if (was_ended_by_job(process))
        return phrase_format("was ended%s by %s, with %s", step, sender_phrase(process).text,
                             signal.text);
    if (is_crash(status))
        return phrase_format("crashed%s, and was killed by %s", step, signal.text);
    if (status->signal == SIGINT)
        return phrase_format("was interrupted%s by SIGINT, as from Ctrl-C", step);
    if (status->sender)
        return phrase_format("was killed%s by a %s that it sent itself", step, signal.text);
    if (status->signal == SIGKILL)
        return phrase_format("was killed%s by SIGKILL, from an unknown sender", step);
    return phrase_format("was killed%s by %s", step, signal.text);
}

static void add_death(struct screen *screen, const struct process_model *process,
                      const struct process_model *root)
{
    const char *what = process->member.is_worker ? "worker" : "process";
    struct phrase step = in_step(process->end_step);

    if (is_casualty(process) || !process->member.job_succeeded) {
        bool is_calm = !is_casualty(process) && root->status.end == END_RUNNING;

        screen_add(screen, "%sIt %s.", is_calm ? "" : "! ", death_phrase(process, step.text).text);
        return;
    }
    screen_add(screen, "The job exited normally. ");
    if (was_ended_by_job(process))
        screen_add(screen, "%s ended this %s%s, with %s.", sender_phrase(process).text, what,
                   step.text, signal_phrase(process->status.signal).text);
    else if (process->status.signal)
        screen_add(screen, "This %s ended%s when its output was closed.", what, step.text);
    else
        screen_add(screen,
                   "This %s left%s without an exit, as a pool's workers do; the cause is unknown.",
                   what, step.text);
}

static void add_own_end(struct summary *summary)
{
    const struct process_model *process = summary->focus->lead.process;
    const struct process_status *status = &process->status;
    struct screen *screen = &summary->screen;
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
        add_death(screen, process, summary->focus->root);
        break;
    case END_STOPPED:
        screen_add(screen, "Recording stopped%s%s.", step.text, why_stopped(status->stop_cause));
        break;
    case END_RUNNING:
        if (summary->model->gaps & GAP_EVENTS)
            screen_add(screen, "It was still running where the trace ends%s%s.",
                       *step.text ? "," : "", step.text);
        else
            screen_add(screen, "It is still running%s%s.", *step.text ? "," : "", step.text);
        break;
    }
}

static void add_end_of_root(struct screen *screen, const struct process_model *root)
{
    struct phrase name = program_phrase(root);

    if (root->status.end == END_EXIT && root->status.exit_code)
        screen_add(screen, " %s exited with status %" PRIu32 ".", name.text,
                   root->status.exit_code);
    else if (is_casualty(root))
        screen_add(screen, " %s %s.", name.text,
                   root->status.signal ? death_phrase(root, "").text : "was killed");
    else if (root->status.end == END_RUNNING)
        screen_add(screen, " %s is still running.", name.text);
}

static void add_other_casualties(struct summary *summary)
{
    const struct model *model = summary->model;
    uint32_t signal = 0;
    size_t count = 0;

    for (size_t i = 0; i < model->processes.count; i++) {
        const struct process_model *process = &model->processes.items[i];

        if (process != summary->focus->lead.process && process != summary->focus->root &&
            is_casualty(process))
            signal = !count++ || process->status.signal == signal ? process->status.signal : 0;
    }
    if (count)
        screen_add(&summary->screen, " %s killed%s%s.",
                   show_amount(count, "other process was", "others were").text,
                   signal ? " by " : "", signal ? signal_phrase(signal).text : "");
}

void add_ends(struct summary *summary)
{
    const struct focus *focus = summary->focus;
    struct screen *screen = &summary->screen;

    add_own_end(summary);
    if (focus->root != focus->lead.process)
        add_end_of_root(screen, focus->root);
    add_other_casualties(summary);
    if (focus->others_running) {
        screen_add(screen, " %s still running.",
                   show_amount(focus->others_running, "other process is", "others are").text);
    }
    screen_end_paragraph(screen, 2, 2);
}
