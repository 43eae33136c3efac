/* The table of --tree. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "text/phrases.h"
#include "view/terminal/table_parts.h"
#include "view/terminal/tables.h"

#define NONE SIZE_MAX
#define MOST_INDENTS 12
#define COMMAND_COLUMNS 72

enum tree_column {
    COLUMN_PID,
    COLUMN_RANK,
    COLUMN_END,
    COLUMN_STEPS,
    COLUMN_STEP_TIME,
    COLUMN_PEAK,
    COLUMN_SPACE,
    COLUMN_COUNT,
};

/* A negative width aligns its column to the left. */
static const int widths[COLUMN_COUNT] = {7, 6, -8, 6, 10, 9, -13};

struct process_index {
    uint64_t key;
    size_t index;
};

/* There is one entry for each process, followed by one for each trace. A trace's entry is the
 * parent of its processes that have no other. */
struct tree_links {
    size_t parent, first_child, next_sibling;
};

static uint64_t key_of(uint32_t trace, uint32_t number)
{
    return ((uint64_t)trace + 1) << 32 | number;
}

static struct tree_links *link_processes(const struct model *model)
{
    const struct process_model *processes = model->processes.items;
    size_t count = model->processes.count, entries = count + model->run.traces.count;
    struct tree_links *links = must_calloc(entries, sizeof(*links));
    struct map indices = {0};

    for (size_t i = 0; i < entries; i++)
        links[i] = (struct tree_links){NONE, NONE, NONE};
    for (size_t i = 0; i < count; i++) {
        uint64_t key = key_of(processes[i].member.trace, processes[i].number);
        MAP_INSERT(struct process_index, &indices, key)->index = i;
    }
    for (size_t i = count; i--;) {
        const struct membership *member = &processes[i].member;
        const struct process_index *found =
            MAP_FIND(struct process_index, &indices, key_of(member->trace, member->parent));
        size_t parent = member->parent && found ? found->index : count + member->trace;

        links[i].parent = parent;
        links[i].next_sibling = links[parent].first_child;
        links[parent].first_child = i;
    }
    map_clear(&indices);
    return links;
}

static size_t next_in_order(const struct tree_links *links, size_t at)
{
    if (links[at].first_child != NONE)
        return links[at].first_child;
    while (at != NONE && links[at].next_sibling == NONE)
        at = links[at].parent;
    return at == NONE ? NONE : links[at].next_sibling;
}

/* Returns the indices of the model's processes, trace by trace, with each process followed by its
 * descendants. The caller frees the array. */
static size_t *tree_order(const struct model *model)
{
    size_t count = model->processes.count, listed = 0;
    size_t *order = must_calloc(count, sizeof(*order));
    struct tree_links *links = link_processes(model);

    for (size_t trace = 0; trace < model->run.traces.count; trace++) {
        for (size_t at = count + trace; (at = next_in_order(links, at)) != NONE;)
            order[listed++] = at;
    }
    free(links);
    return order;
}

static void print_cells(FILE *out, const struct phrase cells[COLUMN_COUNT])
{
    for (int i = 0; i < COLUMN_COUNT; i++) {
        int padding = abs(widths[i]) - text_width(cells[i].text);

        if (padding < 0)
            padding = 0;
        if (widths[i] < 0)
            fprintf(out, " %s%*s ", cells[i].text, padding, "");
        else
            fprintf(out, "%*s%s ", padding, "", cells[i].text);
    }
}

static struct phrase end_phrase(const struct process_status *status)
{
    if (status->end == END_EXIT)
        return phrase_format("exit %" PRIu32, status->exit_code);
    return status->signal ? signal_phrase(status->signal) : phrase_format("%s", end_name(status));
}

static struct phrase rank_phrase(const struct process_model *process)
{
    if (process->member.role)
        return phrase_of(process->member.role, NAME_COLUMNS);
    if (process->rank == NO_RANK)
        return phrase_format("-");
    return phrase_format(process->member.has_outer_rank ? "(%" PRId64 ")" : "%" PRId64,
                         process->rank);
}

static void print_command(FILE *out, const struct process_model *process)
{
    uint32_t depth = process->member.depth < MOST_INDENTS ? process->member.depth : MOST_INDENTS;
    char *line = must_format("%s%s", process->member.is_worker ? "worker: " : "",
                             *program_of(process) ? program_of(process) : "(unnamed)");

    for (size_t i = 1; i < process->command.count && strlen(line) <= 4 * (size_t)COMMAND_COLUMNS;
         i++)
        append_format(&line, " %s", process->command.items[i]);
    fprintf(out, "%*s%s\n", 2 * (int)depth, "", phrase_of(line, COMMAND_COLUMNS).text);
    free(line);
}

static void print_process(FILE *out, const struct process_model *process)
{
    const struct space_model *space = main_space_of(process).space;
    const struct step_timing *timing = &process->step_info.timing;
    struct phrase none = {"-"};
    const struct phrase cells[COLUMN_COUNT] = {
        [COLUMN_PID] = phrase_format("%" PRIu32, process->pid),
        [COLUMN_RANK] = rank_phrase(process),
        [COLUMN_END] = end_phrase(&process->status),
        [COLUMN_STEPS] = process->step_count ? show_count(process->step_count) : none,
        [COLUMN_STEP_TIME] = timing->steps ? show_duration(timing->median_us) : none,
        [COLUMN_PEAK] = space ? show_size(space->peak.bytes, has_estimates(space)) : none,
        [COLUMN_SPACE] = space ? space_cell(space, NAME_COLUMNS) : none,
    };

    print_cells(out, cells);
    print_command(out, process);
}

static void print_trace_heading(FILE *out, const struct run_trace *trace)
{
    char *host = text_escaped(trace->host), *path = text_escaped(trace->path);

    fprintf(out, "%s: %s\n", host, path);
    free(path);
    free(host);
}

static void print_untraced(FILE *out, const struct untraced_model *untraced)
{
    const struct untraced_process *process = &untraced->process;
    struct phrase none = {"-"};
    const struct phrase cells[COLUMN_COUNT] = {
        [COLUMN_PID] = process->pid ? phrase_format("%" PRIu32, process->pid) : none,
        [COLUMN_RANK] =
            untraced->rank == NO_RANK ? none : phrase_format("%" PRId64, untraced->rank),
        [COLUMN_END] = process->flags & UNTRACED_HAS_ENDED ? none : phrase_format("running"),
        [COLUMN_STEPS] = none,
        [COLUMN_STEP_TIME] = none,
        [COLUMN_PEAK] = process->peak_bytes
                            ? show_size(process->peak_bytes, process->flags & UNTRACED_IS_ESTIMATED)
                            : none,
        [COLUMN_SPACE] = {"RAM"},
    };
    char *line = must_format("not traced: %s", untraced_program(process));

    for (size_t at = strlen(process->command) + 1; at < process->command_size;
         at += strlen(process->command + at) + 1)
        append_format(&line, " %s", process->command + at);
    print_cells(out, cells);
    fprintf(out, "%s\n", phrase_of(line, COMMAND_COLUMNS).text);
    free(line);
}

/* Explains only those cells that the table has. */
static void print_notes(FILE *out, const struct model *model)
{
    bool has_exec = false, has_stop = false, has_outer_rank = false;

    for (size_t i = 0; i < model->processes.count; i++) {
        const struct process_model *process = &model->processes.items[i];

        has_exec |= process->status.end == END_EXEC;
        has_stop |= process->status.end == END_STOPPED;
        has_outer_rank |= process->member.has_outer_rank && process->rank != NO_RANK;
    }
    if (has_exec || has_stop || has_outer_rank)
        fputc('\n', out);
    if (has_exec)
        fputs("exec: the process went on as another program, under the same pid.\n", out);
    if (has_stop)
        fputs("stopped: memtrace stopped recording before the process ended.\n", out);
    if (has_outer_rank)
        fputs("A rank in brackets is that of an outer task, such as Slurm's, which launched the "
              "ranks below it.\n",
              out);
}

void print_tree(FILE *out, const struct model *model)
{
    static const struct phrase titles[COLUMN_COUNT] = {
        {"pid"}, {"rank"}, {"status"}, {"steps"}, {"step time"}, {"peak"}, {"memory"},
    };
    size_t *order = tree_order(model);
    uint32_t trace = UINT32_MAX;

    print_cells(out, titles);
    fputs("command\n", out);
    for (size_t i = 0; i < model->processes.count && !ferror(out); i++) {
        const struct process_model *process = &model->processes.items[order[i]];

        if (model->run.traces.count > 1 && process->member.trace != trace)
            print_trace_heading(out, &model->run.traces.items[process->member.trace]);
        trace = process->member.trace;
        print_process(out, process);
    }
    for (size_t i = 0;
         model->processes.count == model->job_process_count && i < model->run.untraced.count; i++)
        print_untraced(out, &model->run.untraced.items[i]);
    print_notes(out, model);
    free(order);
}
