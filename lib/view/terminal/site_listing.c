/* The source file of --lines, with memory beside each line. */
#include <inttypes.h>
#include <stdlib.h>

#include "model/sites.h"
#include "text/phrases.h"
#include "view/terminal/table_parts.h"
#include "view/terminal/tables.h"
#include "view/terminal/terminal.h"

#define NUMBER_COLUMNS 6
#define CELLS 5
#define FEWEST_CELLS 2
#define LEAST_SOURCE_COLUMNS 48

/* On a narrow terminal, the last columns of numbers are dropped to leave room for the source. */
static int cell_count(void)
{
    int room = (terminal_columns() - NUMBER_COLUMNS - LEAST_SOURCE_COLUMNS) / CELL_COLUMNS;

    return !terminal_columns() || room > CELLS ? CELLS : room > FEWEST_CELLS ? room : FEWEST_CELLS;
}

static const struct listing *listing_of(const struct space_model *space)
{
    return space->sites ? space->sites->listing : NULL;
}

static const struct line_figures *largest_line(const struct listing *listing)
{
    const struct line_figures *largest = &listing->lines.items[0];

    for (size_t i = 1; i < listing->lines.count; i++) {
        if (listing->lines.items[i].increment_bytes > largest->increment_bytes)
            largest = &listing->lines.items[i];
    }
    return largest;
}

struct process_space place_of_listing(const struct model *model)
{
    struct focus focus = focus_on(model);
    struct process_space found = {focus.main.process, NULL};

    for (size_t i = 0; i < focus.spaces.count && !found.space; i++)
        found.space = listing_of(focus.spaces.items[i]) ? focus.spaces.items[i] : NULL;
    focus_clear(&focus);
    if (found.space)
        return found;

    /* The main process never allocated in this file, but a worker may have. */
    uint64_t most = 0;
    for (size_t i = 0; i < model->processes.count; i++) {
        const struct process_model *process = &model->processes.items[i];

        for (size_t j = 0; j < process->spaces.count; j++) {
            const struct listing *listing = listing_of(&process->spaces.items[j]);

            if (listing && (!found.space || largest_line(listing)->increment_bytes > most)) {
                found = (struct process_space){process, &process->spaces.items[j]};
                most = largest_line(listing)->increment_bytes;
            }
        }
    }
    return found;
}

static void print_state(FILE *out, const struct listing *listing)
{
    char *path = text_escaped(listing->path), *recorded = text_escaped(listing->recorded_path);

    fprintf(out, "%s\n", path);
    if (listing->has_moved)
        fprintf(out, "! The file has moved: in the run it was %s\n", recorded);
    if (listing->state == SOURCE_CHANGED)
        fputs(
            "! The file has changed since it ran, so the numbers may be beside the wrong lines.\n",
            out);
    else if (listing->state == SOURCE_UNVERIFIED)
        fputs("! memtrace cannot check whether the file has changed since it ran.\n", out);
    else if (listing->state == SOURCE_UNREADABLE)
        fprintf(out, "! The file cannot be read (%s). If it has moved, give its new path.\n",
                listing->problem);
    free(recorded);
    free(path);
}

static void print_line(FILE *out, const struct listing *listing, uint32_t number,
                       const struct line_figures *figures)
{
    char *text = text_escaped(number <= listing->text.count ? listing->text.items[number - 1] : "");
    int cells = cell_count();

    fprintf(out, "%*" PRIu32, NUMBER_COLUMNS, number);
    if (figures) {
        const struct share *share = &figures->share;

        /* The level is unknown if all the line's allocations are older than the trace's events. */
        if (figures->level_bytes)
            print_bytes_cell(out, figures->level_bytes, false);
        else
            fprintf(out, "%*s", CELL_COLUMNS, "");
        print_bytes_cell(out, figures->increment_bytes, figures->increment_is_estimated);
        if (cells > 2)
            print_bytes_cell(out, share->at_peak_bytes, share->peak_is_estimated);
        if (cells > 3)
            print_bytes_cell(out, share->allocations.bytes, share->totals_are_estimated);
        if (cells > 4)
            print_count_cell(out, share->allocations.count, share->totals_are_estimated);
    }
    fprintf(out, "%*s%s\n", !*text ? 0 : figures ? 2 : cells * CELL_COLUMNS + 2, "", text);
    free(text);
}

static void print_lines(FILE *out, const struct listing *listing)
{
    static const char *const titles[CELLS] = {"total use", "line's max", "at peak", "allocated",
                                              "count"};
    const struct line_figures *lines = listing->lines.items;
    size_t next = 0;

    fprintf(out, "%*s", NUMBER_COLUMNS, "line");
    for (int i = 0; i < cell_count(); i++)
        fprintf(out, "%*s", CELL_COLUMNS, titles[i]);
    fputs("  source\n", out);
    for (uint32_t number = 1; number <= listing->text.count; number++) {
        bool has_figures = next < listing->lines.count && lines[next].line == number;

        print_line(out, listing, number, has_figures ? &lines[next++] : NULL);
    }
    for (; next < listing->lines.count; next++)
        print_line(out, listing, lines[next].line, &lines[next]);
}

static bool has_sampled_lines(const struct listing *listing)
{
    for (size_t i = 0; i < listing->lines.count; i++) {
        const struct line_figures *line = &listing->lines.items[i];

        if (line->increment_is_estimated || line->share.peak_is_estimated)
            return true;
    }
    return false;
}

static void print_other_spaces(FILE *out, struct process_space place)
{
    for (size_t i = 0; i < place.process->spaces.count; i++) {
        const struct space_model *space = &place.process->spaces.items[i];

        if (space == place.space || !listing_of(space))
            continue;

        const struct line_figures *largest = largest_line(listing_of(space));
        char *name = text_shell_quoted(space->name);
        fprintf(out, "The file also allocated %s, up to %s on line %" PRIu32 ": see --space %s.\n",
                space_label(space->name).text,
                show_size(largest->increment_bytes, largest->increment_is_estimated).text,
                largest->line, name);
        free(name);
    }
}

void print_listing(FILE *out, const struct model *model, struct process_space place)
{
    const struct listing *listing = listing_of(place.space);

    print_state(out, listing);
    print_place(out, place);
    fputc('\n', out);
    print_lines(out, listing);
    fputs("\ntotal use: the most memory that was in use, by any code, just after the line "
          "allocated.\n"
          "line's max: the most that the line's own allocations held at the same time.\n",
          out);
    if (cell_count() > FEWEST_CELLS)
        fputs(COLUMNS_NOTE, out);
    fputs("Each line includes the functions that it calls, so do not add the rows up.\n", out);
    if (has_sampled_lines(listing))
        fputs(SAMPLING_NOTE, out);
    print_coverage(out, model);
    print_other_spaces(out, place);
}
