/* The summary's sentences on the ranks that stand out, and its table of ranks. With many ranks,
 * those that do not stand out share one row. */
#include <inttypes.h>

#include "base/amounts.h"
#include "base/number_list.h"
#include "model/ending.h"
#include "view/terminal/summary/sections.h"

#define RANK_COLUMNS 19
#define NODE_COLUMNS 16

enum column_end {
    END_OF_PEAK = 54,
    END_OF_HOST = 65,
    END_OF_STEP = 76,
};

/* The summary is about the fullest rank, which is seldom the one that brought the job down. */
static void add_failed_ranks(struct screen *screen, const struct ranks *ranks)
{
    struct number_list killed = {.most_columns = LIST_COLUMNS}, failed = killed, ended = killed;

    for (size_t i = 0; i < ranks->list.count; i++) {
        const struct process_model *process = ranks->list.items[i].main;

        if (was_killed_unexpectedly(process))
            number_list_add(&killed, (uint64_t)process->rank);
        else if (was_ended_by_job(process))
            number_list_add(&ended, (uint64_t)process->rank);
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
    if (ended.count)
        screen_add(screen, " The job itself stopped rank%s %s.", ended.count > 1 ? "s" : "",
                   number_list_text(&ended));
    screen_end_paragraph(screen, 2, 2);
}

static void add_outlier_ranks(struct screen *screen, const struct ranks *ranks)
{
    struct number_list fuller = {.most_columns = LIST_COLUMNS};

    for (size_t i = 0; i < ranks->list.count; i++) {
        if (ranks->list.items[i].is_fuller)
            number_list_add(&fuller, (uint64_t)ranks->list.items[i].main->rank);
    }
    if (fuller.count) {
        screen_add(screen, "! Rank%s %s needed the most memory: %s%s more than %s, in %s. ",
                   fuller.count > 1 ? "s" : "", number_list_text(&fuller),
                   fuller.count > 1 ? "up to " : "",
                   show_bytes(ranks->fullest->bytes - ranks->median_bytes).text,
                   ranks->list.count > 2 ? "the median rank" : "the other rank",
                   space_title(ranks->compared.text).text);
    }
    if (ranks->slowest) {
        screen_add(screen, "%sRank %" PRId64 " was the slowest: %s per step, where %s is typical.",
                   fuller.count ? "" : "! ", ranks->slowest->main->rank,
                   show_duration(ranks->slowest->main->step_info.timing.median_us).text,
                   show_duration(ranks->median_step_us).text);
    }
    if (fuller.count || ranks->slowest)
        screen_end_paragraph(screen, 2, 3);
}

void add_notable_ranks(struct screen *screen, const struct ranks *ranks)
{
    add_failed_ranks(screen, ranks);
    add_outlier_ranks(screen, ranks);
}

/* One row of the table. If it stands for several ranks, it has the highest of each figure. */
struct rank_row {
    struct number_list ranks;
    const struct process_model *first;
    bool on_one_node;
    uint64_t bytes, host_bytes;
    struct step_timing timing; /* of the slowest */
};

static void add_rank_to_row(struct rank_row *row, const struct rank *rank)
{
    const struct step_timing *timing = &rank->main->step_info.timing;

    if (!row->first)
        *row =
            (struct rank_row){{.most_columns = RANK_COLUMNS - 5}, rank->main, .on_one_node = true};
    number_list_add(&row->ranks, (uint64_t)rank->main->rank);
    row->on_one_node &= strcmp(rank->main->host, row->first->host) == 0;
    raise_to(&row->bytes, rank->bytes);
    raise_to(&row->host_bytes, rank->host_bytes);
    if (timing->steps && timing->median_us >= row->timing.median_us)
        row->timing = *timing;
}

static bool shows_host(const struct summary *summary)
{
    const struct ranks *ranks = &summary->focus->ranks;

    return ranks->fullest->host_bytes && strcmp(ranks->compared.text, "host") != 0;
}

static void add_row(struct summary *summary, const struct rank_row *row)
{
    struct screen *screen = &summary->screen;
    struct phrase place = phrase_format("%" PRIu32, row->first->pid);

    if (summary->model->run.nodes.count > 1)
        place = host_phrase(row->on_one_node ? row->first->host : "several", NODE_COLUMNS);
    else if (row->ranks.count > 1)
        place = phrase_format("several");
    screen_left(screen, 2, number_list_text(&row->ranks));
    screen_add(screen, " ");
    screen_left(screen, 4 + RANK_COLUMNS, place.text);
    screen_right(
        screen, END_OF_PEAK,
        phrase_format("%s%s", row->ranks.count > 1 ? "up to " : "", show_bytes(row->bytes).text)
            .text);
    if (shows_host(summary))
        screen_right(screen, END_OF_HOST, show_bytes(row->host_bytes).text);
    if (row->timing.steps) {
        screen_add(screen, " ");
        screen_right(screen, END_OF_STEP, show_duration(row->timing.median_us).text);
        screen_add(screen, "  %s to %s", show_duration(row->timing.low_us).text,
                   show_duration(row->timing.high_us).text);
    }
    screen_end_row(screen);
}

static void add_titles(struct summary *summary)
{
    const struct ranks *ranks = &summary->focus->ranks;
    struct screen *screen = &summary->screen;
    bool has_timing = false;

    for (size_t i = 0; i < ranks->list.count; i++)
        has_timing |= ranks->list.items[i].main->step_info.timing.steps > 0;
    screen_left(screen, 2, "rank");
    screen_left(screen, 4 + RANK_COLUMNS, summary->model->run.nodes.count > 1 ? "node" : "pid");
    screen_right(screen, END_OF_PEAK,
                 phrase_format(" peak %s", space_label(ranks->compared.text).text).text);
    if (shows_host(summary))
        screen_right(screen, END_OF_HOST, "peak heap");
    if (has_timing) {
        screen_right(screen, END_OF_STEP, "step time");
        screen_add(screen, "  80%% of steps took");
    }
    screen_end_row(screen);
}

void add_rank_table(struct summary *summary)
{
    const struct ranks *ranks = &summary->focus->ranks;
    bool shows_all =
        ranks->list.count <= 2 * summary->limits.groups + 2 && !summary->limits.no_charts;
    struct rank_row rest = {0};

    add_titles(summary);
    for (size_t i = 0; i < ranks->list.count; i++) {
        const struct rank *rank = &ranks->list.items[i];
        struct rank_row own = {0};

        if (shows_all || rank == ranks->fullest || rank == ranks->slowest) {
            add_rank_to_row(&own, rank);
            add_row(summary, &own);
        } else {
            add_rank_to_row(&rest, rank);
        }
    }
    if (rest.first)
        add_row(summary, &rest);
}
