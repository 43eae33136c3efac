/* The parts of the summary. Each adds its rows, or none if the trace cannot fill it. A new one
 * needs a line in summary.c's table. */
#pragma once

#include "text/phrases.h"
#include "view/terminal/screen.h"

#define LIST_COLUMNS 24 /* the most for a list of ranks in a sentence */

/* How much the parts that can shrink may take. */
struct row_limits {
    size_t spaces, groups, breakdown, notices, findings, sites;
    int chart_rows; /* of the charts by size; with 0 they give way to one line */
    bool no_sizes;  /* not even that line */
    bool no_charts;
    bool is_tightest; /* real memory and the table of ranks go too */
};

struct summary {
    const struct model *model;
    const struct focus *focus;
    const char *trace_path;
    struct row_limits limits;
    struct screen screen;
};

void add_heading(struct summary *summary);
void add_ending(struct summary *summary);
void add_failures(struct summary *summary);
void add_peak(struct summary *summary);
void add_findings(struct summary *summary);
void add_notes(struct summary *summary);
void add_spaces(struct summary *summary);
void add_gpu_breakdown(struct summary *summary);
void add_other_processes(struct summary *summary);
void add_ram(struct summary *summary);
void add_untraced(struct summary *summary);
void add_sites(struct summary *summary);
void add_step_chart(struct summary *summary);
void add_step_time(struct summary *summary);
void add_size_charts(struct summary *summary);
void add_next_commands(struct summary *summary);

/* Parts of add_other_processes(). The first two need two ranks, and the last shows_gpus(). */
void add_notable_ranks(struct screen *screen, const struct ranks *ranks);
void add_rank_table(struct summary *summary);
bool shows_gpus(const struct summary *summary);
void add_gpus(struct summary *summary);

/* Appends a sentence on what CUDA's stream-ordered allocator kept unused, if it kept anything. */
void add_cuda_cache(struct screen *screen, const struct breakdown *breakdown);

struct finding;

/* A row with the finding's site, if there is a finding and it has one. */
void add_blame(struct screen *screen, const struct finding *finding);

/* A line that stands for the rest is only worth its room if it stands for several. */
static inline size_t shown_of(size_t count, size_t room)
{
    return count <= room + 1 ? count : room;
}
