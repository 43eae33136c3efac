/* The summary's rows on the whole job: its peak, and the processes other than the main one. */
#include <inttypes.h>

#include "view/terminal/summary/sections.h"

/* cuda:0 may be a different GPU in each process, so with several GPUs its sum says little, and the
 * heap is shown instead. */
static const struct named_peak *job_peak_to_show(const struct summary *summary)
{
    const struct space_model *space = summary->focus->main.space;

    if (!space)
        return NULL;
    bool by_gpu = space->device != NO_DEVICE && summary->model->run.gpus.count > 1;
    return job_peak_named(summary->model, by_gpu ? "host" : space->name);
}

static void add_how_it_was_summed(struct screen *screen, const struct run_model *run,
                                  const char *space)
{
    const struct run_node *node = fullest_node(run, space);

    if (run->basis == BASIS_ONE_INSTANT) {
        screen_add(screen, " at the same time.");
        return;
    }
    screen_add(screen,
               run->basis == BASIS_BY_STEP
                   ? ". That adds up the nodes' peaks in each step, because their clocks differ."
                   : ". That adds up the nodes' peaks, which may have come at different times.");
    screen_add(screen, " Node %s used the most, %s.", host_phrase(node->host, NAME_COLUMNS).text,
               show_bytes(node_peak(node, space)).text);
}

static void add_job_peak(struct summary *summary)
{
    const struct named_peak *peak = job_peak_to_show(summary);
    struct screen *screen = &summary->screen;

    if (!peak)
        return;
    screen_add(screen, " The whole job used up to %s of %s", show_bytes(peak->bytes).text,
               space_label(peak->space).text);
    add_how_it_was_summed(screen, &summary->model->run, peak->space);
}

static void add_ranks_heading(struct summary *summary)
{
    const struct run_model *run = &summary->model->run;
    struct screen *screen = &summary->screen;

    if (run->world_size > run->ranks.count)
        screen_add(screen, "%s of %s", show_count(run->ranks.count).text,
                   show_amount(run->world_size, "rank", "ranks").text);
    else
        screen_add(screen, "%s", show_amount(run->ranks.count, "rank", "ranks").text);
    if (run->nodes.count > 1)
        screen_add(screen, " on %s nodes", show_count(run->nodes.count).text);
    screen_add(screen, ".");
    add_job_peak(summary);
    if (run->peak_pss_bytes && !summary->model->some_spaces)
        screen_add(screen, " Its RAM use peaked at %s.", show_bytes(run->peak_pss_bytes).text);
    screen_end_paragraph(screen, 2, 3);
}

static void add_group_row(struct screen *screen, const struct process_group *group)
{
    const struct process_model *process = group->fullest.process;
    const struct space_model *space = group->fullest.space;
    const struct membership *member = &process->member;

    screen_right(screen, 9, phrase_format("%s x", show_count(group->count).text).text);
    screen_add(screen, " %s", program_phrase(process).text);
    if (member->is_launcher || member->is_worker)
        screen_add(screen, " %s%s", member->is_launcher ? "launcher" : "worker",
                   group->count > 1 ? "s" : "");
    screen_add(screen, " ");
    screen_right(screen, 41, show_size(space->peak.bytes, has_estimates(space)).text);
    screen_add(screen, " of %s %s pid %" PRIu32, space_label(space->name).text,
               group->count > 1 ? "at most, in" : "in", process->pid);
    if (member->role)
        screen_add(screen, ", %s", phrase_of(member->role, NAME_COLUMNS).text);
    else if (process->rank != NO_RANK && !member->has_outer_rank)
        screen_add(screen, ", rank %" PRId64, process->rank);
    screen_end_row(screen);
}

static void add_groups(struct summary *summary)
{
    const struct focus *focus = summary->focus;
    struct screen *screen = &summary->screen;
    size_t shown = shown_of(focus->others.count, summary->limits.groups), hidden = 0;

    for (size_t i = 0; i < focus->others.count; i++) {
        if (i < shown)
            add_group_row(screen, &focus->others.items[i]);
        else
            hidden += focus->others.items[i].count;
    }
    if (hidden) {
        screen_right(screen, 9, phrase_format("%s x", show_count(hidden).text).text);
        screen_add(screen, " other programs (see --tree)");
        screen_end_row(screen);
    }
}

void add_other_processes(struct summary *summary)
{
    const struct focus *focus = summary->focus;
    struct screen *screen = &summary->screen;
    bool has_ranks = focus->ranks.list.count > 1, has_gpus = shows_gpus(summary);

    if (!has_ranks && !has_gpus && !focus->others.count)
        return;
    screen_gap(screen);
    if (has_ranks) {
        add_ranks_heading(summary);
        add_notable_ranks(screen, &focus->ranks);
    }
    if (has_gpus)
        add_gpus(summary);
    if (has_ranks) {
        if (summary->limits.is_tightest) /* There is no room for the table. */
            return;
        add_rank_table(summary);
    } else if (focus->others.count) {
        screen_add(screen, "Peaks of other processes.");
        add_job_peak(summary);
        screen_end_paragraph(screen, 2, 3);
    }
    add_groups(summary);
}
