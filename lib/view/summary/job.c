/* The summary's rows on the whole job: its peak, its cards, its ranks and its other processes. */
#include <inttypes.h>

#include "base/number_list.h"
#include "view/site_text.h"
#include "view/summary/sections.h"

#define LIST_COLUMNS 24
#define SHORT_UUID 12 /* GPU-1a2b3c4d */

/* One ordinal means a different card to each process, so with several cards its sum says little. */
static const struct named_peak *telling_peak(const struct summary *summary)
{
    const struct space_model *space = summary->focus->lead.space;

    if (!space)
        return NULL;
    bool by_card = space->device != NO_DEVICE && summary->model->run.gpus.count > 1;
    return job_peak_named(summary->model, by_card ? "host" : space->name);
}

static void add_basis(struct screen *screen, const struct run_model *run, const char *space)
{
    const struct run_node *node = fullest_node(run, space);

    if (run->basis == BASIS_ONE_INSTANT) {
        screen_add(screen, " at one instant");
        return;
    }
    screen_add(screen, run->basis == BASIS_BY_STEP
                           ? ", adding the nodes' peaks step by step, since their clocks differ"
                           : ", adding the nodes' peaks, since no steps line up their clocks");
    screen_add(screen, "; %s held the most, %s at one instant",
               host_phrase(node->host, NAME_COLUMNS).text, show_bytes(node_peak(node, space)).text);
}

static void add_job_peak(struct summary *summary, const char *before, const char *after)
{
    const struct named_peak *peak = telling_peak(summary);
    struct screen *screen = &summary->screen;

    if (!peak)
        return;
    screen_add(screen, "%sthe whole job held up to %s of %s", before, show_bytes(peak->bytes).text,
               phrase_of(peak->space, NAME_COLUMNS).text);
    add_basis(screen, &summary->model->run, peak->space);
    screen_add(screen, "%s", after);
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
    add_job_peak(summary, ": ", ".");
    if (run->peak_pss_bytes && !summary->model->some_spaces)
        screen_add(screen, " The job's PSS reached %s.", show_bytes(run->peak_pss_bytes).text);
    screen_end_paragraph(screen, 2, 3);
}

/* The rank that ended a job is seldom its fullest. */
static void add_casualties(struct screen *screen, const struct ranks *ranks)
{
    struct number_list killed = {.most_columns = LIST_COLUMNS}, failed = killed;

    for (size_t i = 0; i < ranks->list.count; i++) {
        const struct process_model *process = ranks->list.items[i].main;

        if (process->status.end == END_KILLED)
            number_list_add(&killed, (uint64_t)process->rank);
        else if (process->status.end == END_EXIT && process->status.exit_code)
            number_list_add(&failed, (uint64_t)process->rank);
    }
    if (!killed.count && !failed.count)
        return;
    screen_add(screen, "!");
    if (failed.count)
        screen_add(screen, " Rank%s %s exited with an error.", failed.count > 1 ? "s" : "",
                   number_list_text(&failed));
    if (killed.count)
        screen_add(screen, killed.count > 1 ? " Ranks %s were killed." : " Rank %s was killed.",
                   number_list_text(&killed));
    screen_end_row(screen);
}

static void add_standouts(struct screen *screen, const struct ranks *ranks)
{
    struct number_list fuller = {.most_columns = LIST_COLUMNS};

    for (size_t i = 0; i < ranks->list.count; i++) {
        if (ranks->list.items[i].is_fuller)
            number_list_add(&fuller, (uint64_t)ranks->list.items[i].main->rank);
    }
    if (fuller.count) {
        screen_add(screen, "! The fullest %s %s: %s%s more of %s than %s. ",
                   fuller.count > 1 ? "are ranks" : "is rank", number_list_text(&fuller),
                   fuller.count > 1 ? "up to " : "",
                   show_bytes(ranks->fullest->bytes - ranks->median_bytes).text,
                   phrase_of(ranks->compared.text, NAME_COLUMNS).text,
                   ranks->list.count > 2 ? "the median rank" : "the other");
    }
    if (ranks->slowest) {
        screen_add(screen, "%sThe slowest is rank %" PRId64 ": %s a step, against %s.",
                   fuller.count ? "" : "! ", ranks->slowest->main->rank,
                   show_duration(ranks->slowest->main->stepping.timing.median_us).text,
                   show_duration(ranks->median_step_us).text);
    }
    if (fuller.count || ranks->slowest)
        screen_end_paragraph(screen, 2, 2);
}

/* "ranks 0-3", or "4 processes". */
static struct phrase users_phrase(const struct run_gpu *gpu, bool only_guests)
{
    struct number_list ranks = {.most_columns = LIST_COLUMNS};
    size_t count = 0;

    for (size_t i = 0; i < gpu->users.count; i++) {
        const struct gpu_user *user = &gpu->users.items[i];

        if (only_guests && !user->is_guest)
            continue;
        count++;
        if (user->rank != NO_RANK)
            number_list_add(&ranks, (uint64_t)user->rank);
    }
    if (ranks.count < count && ranks.count < 2)
        return show_amount(count, "process", "processes");
    return phrase_format("rank%s %s", ranks.count > 1 ? "s" : "", number_list_text(&ranks));
}

static void add_gpu(struct screen *screen, const struct run_model *run, const struct run_gpu *gpu)
{
    char uuid[SHORT_UUID + 1] = "";
    const struct gpu_user *first = &gpu->users.items[0];
    bool same_ordinal = true;

    strncat(uuid, gpu->uuid, SHORT_UUID);
    for (size_t i = 1; i < gpu->users.count; i++)
        same_ordinal &= gpu->users.items[i].ordinal == first->ordinal;
    screen_add(screen, "%s", phrase_of(uuid, SHORT_UUID).text);
    if (same_ordinal)
        screen_add(screen, " (cuda:%" PRIu32 ")", first->ordinal);
    if (run->nodes.count > 1)
        screen_add(screen, " on %s", host_phrase(gpu->host, NAME_COLUMNS).text);
}

static void add_gpu_level(struct screen *screen, const struct run_gpu *gpu)
{
    screen_add(screen, "%s", show_bytes(gpu->peak_bytes).text);
    if (is_known(gpu->capacity_bytes))
        screen_add(screen, " of its %s", show_bytes(gpu->capacity_bytes).text);
}

static void add_pile(struct screen *screen, const struct run_model *run, struct pile pile)
{
    const struct site *site = &pile.culprit->first_site;

    screen_add(screen, "! ");
    add_gpu(screen, run, pile.gpu);
    screen_add(screen, " is shared by %s, which held ", users_phrase(pile.gpu, false).text);
    add_gpu_level(screen, pile.gpu);
    screen_add(screen, " at one instant.");
    if (pile.guest_bytes)
        screen_add(screen, " Up to %s came from %s, with a GPU of their own.",
                   show_bytes(pile.guest_bytes).text, users_phrase(pile.gpu, true).text);
    screen_end_paragraph(screen, 2, 2);
    if (!site_is_known(site))
        return;

    struct phrase who = pile.culprit->rank == NO_RANK
                            ? phrase_format("  pid %" PRIu32, pile.culprit->pid)
                            : phrase_format("  rank %" PRId64, pile.culprit->rank);
    screen_add(screen, "%s first used it at %s", who.text,
               site_with_source(site, screen_columns() - 18 - text_width(who.text)).text);
    screen_end_row(screen);
}

static bool shows_gpus(const struct summary *summary)
{
    const struct model *model = summary->model;

    if (model->some_spaces && !summary->focus->lead.process->devices.count)
        return false;
    return worst_pile(&model->run).gpu ||
           (model->run.gpus.count > 1 && summary->focus->ranks.list.count > 1);
}

static void add_gpus(struct summary *summary)
{
    const struct run_model *run = &summary->model->run;
    struct screen *screen = &summary->screen;
    struct pile pile = worst_pile(run);

    if (pile.gpu) {
        add_pile(screen, run, pile);
        return;
    }
    const struct run_gpu *gpu = fullest_gpu(run);
    screen_add(screen, "The fullest of %s GPUs is ", show_count(run->gpus.count).text);
    add_gpu(screen, run, gpu);
    screen_add(screen, ", where %s held ", users_phrase(gpu, false).text);
    add_gpu_level(screen, gpu);
    screen_add(screen, ".");
    screen_end_paragraph(screen, 2, 2);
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
    screen_add(screen, " of %s %s pid %" PRIu32, space_phrase(space).text,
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
    size_t shown = shown_of(focus->others.count, summary->room.groups), hidden = 0;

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
        add_casualties(screen, &focus->ranks);
        add_standouts(screen, &focus->ranks);
    }
    if (has_gpus)
        add_gpus(summary);
    if (has_ranks) {
        /* Where the screen is fullest, the sentences above must do. */
        if (summary->room.spaces == 1)
            return;
        add_rank_table(summary);
    } else if (focus->others.count) {
        screen_add(screen, "Peaks of other processes");
        add_job_peak(summary, " (", ")");
        screen_end_paragraph(screen, 2, 3);
    }
    add_groups(summary);
}
