/* The tables of --by. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "model/sites.h"
#include "text/notes.h"
#include "text/phrases.h"
#include "text/site_text.h"
#include "view/terminal/screen.h"
#include "view/terminal/table_parts.h"
#include "view/terminal/tables.h"
#include "view/terminal/tensor_table.h"

#define SHARE_COLUMNS 6
#define FIGURE_COLUMNS (5 * CELL_COLUMNS + SHARE_COLUMNS + 2)
#define LEAST_NAME_COLUMNS 28
#define MOST_NAME_COLUMNS 90
#define MOST_ALIGNED_COLUMNS 44 /* a longer name does not widen the whole column */

/* The rows of a shortened table. A line that allocates and frees a lot may hold nothing at the
 * peak, so some rows are chosen by the bytes allocated. */
#define ROWS_BY_PEAK 15
#define ROWS_BY_BYTES_ALLOCATED 5

#define MOST_INNER_ROWS 12
#define LEAST_INNER_PART 1000 /* of the peak */

struct group_table {
    FILE *out;
    enum grouping by;
    int room; /* the columns that are left for the name and the source */
    bool has_counts, has_classes;
    bool is_whole;
    bool has_estimates, has_inner_rows;
};

static bool is_the_rest(const struct group *group, enum grouping by)
{
    return by == BY_LINE || by == BY_FUNCTION ? !site_is_known(&group->site) : !group->name;
}

/* TensorFlow's names are paths of scopes. The first scope tells the pass and the last tells the
 * operator, so a name that is too long loses its middle. */
static struct phrase operator_phrase(const char *name, int columns)
{
    const char *first_slash = strchr(name, '/');

    if (!first_slash || strlen(name) <= (size_t)columns)
        return phrase_of(name, columns);

    int head = first_slash - name < columns / 3 ? (int)(first_slash - name) + 1 : 0;
    const char *tail = first_slash, *next;
    while (head + strlen("...") + strlen(tail) > (size_t)columns && (next = strchr(tail + 1, '/')))
        tail = next;
    return phrase_of(phrase_format("%.*s...%s", head, name, tail).text, columns);
}

static struct phrase name_of(const struct group_table *table, const struct group *group)
{
    int columns = table->room < MOST_NAME_COLUMNS ? table->room : MOST_NAME_COLUMNS;

    if (table->by == BY_LINE || table->by == BY_FUNCTION)
        return site_phrase(&group->site, columns);
    if (group->name && table->by == BY_OPERATOR)
        return operator_phrase(group->name, columns);
    if (group->name)
        return phrase_of(group->name, columns);
    return phrase_of(table->by == BY_LIBRARY    ? "(library not recorded)"
                     : table->by == BY_OPERATOR ? "(no operator)"
                                                : "(no range)",
                     columns);
}

static struct phrase detail_of(const struct group_table *table, const struct group *group,
                               int columns)
{
    columns = columns < SCREEN_COLUMNS ? columns : SCREEN_COLUMNS;
    if (table->by == BY_LINE)
        return site_detail(&group->site, columns);
    if (table->by == BY_FUNCTION || !site_is_known(&group->site) || columns < 12)
        return (struct phrase){""};
    return site_with_source(&group->site, columns);
}

static void print_figures(struct group_table *table, const struct share *share, uint64_t peak_bytes)
{
    FILE *out = table->out;
    bool is_estimated = share->totals_are_estimated;

    print_bytes_cell(out, share->at_peak_bytes, share->peak_is_estimated);
    fprintf(out, "%*s", SHARE_COLUMNS,
            share->at_peak_bytes ? show_share(share->at_peak_bytes, peak_bytes).text : "");
    print_bytes_cell(out, share->allocations.bytes, is_estimated);
    if (table->has_counts)
        print_count_cell(out, share->allocations.count, is_estimated);
    if (table->has_classes) {
        print_bytes_cell(out, share->classes[CLASS_TEMPORARY].bytes, is_estimated);
        print_bytes_cell(out, share->classes[CLASS_PERSISTENT].bytes, is_estimated);
    }
    table->has_estimates |= is_estimated || share->peak_is_estimated;
}

static void print_header(const struct group_table *table, int width)
{
    bool has_sites = table->by != BY_LINE && table->by != BY_FUNCTION;

    fprintf(table->out, "%*s%*s%*s", CELL_COLUMNS, "at peak", SHARE_COLUMNS, "share", CELL_COLUMNS,
            "allocated");
    if (table->has_counts)
        fprintf(table->out, "%*s", CELL_COLUMNS, "count");
    if (table->has_classes)
        fprintf(table->out, "%*s%*s", CELL_COLUMNS, "temporary", CELL_COLUMNS, "persistent");
    fprintf(table->out, "  %-*s%s\n", has_sites ? width : 0, grouping_name(table->by),
            has_sites && table->room - width >= 15 ? "   mostly from" : "");
}

/* The caller frees the flags. */
static bool *choose_rows(const struct group_table *table, const struct group *groups, size_t count)
{
    bool *chosen = must_calloc(count, sizeof(*chosen));
    bool all = table->is_whole || count <= ROWS_BY_PEAK + ROWS_BY_BYTES_ALLOCATED + 1;

    for (size_t i = 0; i < count; i++)
        chosen[i] = all || i < ROWS_BY_PEAK;
    for (int round = 0; !all && round < ROWS_BY_BYTES_ALLOCATED; round++) {
        size_t best = 0;

        for (size_t i = ROWS_BY_PEAK; i < count; i++) {
            if (!chosen[i] &&
                (!best || groups[i].share.allocations.bytes > groups[best].share.allocations.bytes))
                best = i;
        }
        chosen[best] = true;
    }
    return chosen;
}

static void print_row(struct group_table *table, const struct group *group, struct phrase name,
                      int width, uint64_t peak_bytes)
{
    int own = text_width(name.text), padding = own < width ? width - own : 0;
    struct phrase detail = detail_of(table, group, table->room - own - padding - 3);

    print_figures(table, &group->share, peak_bytes);
    fprintf(table->out, "  %s%*s%s\n", name.text, *detail.text ? padding + 3 : 0, "", detail.text);
}

/* The number of lines in libraries that are listed beneath the first row. */
static size_t count_inner_rows(const struct group_table *table, const struct space_model *space)
{
    size_t count = table->by == BY_LINE ? main_inner_count(space->sites, space->peak.bytes) : 0;
    size_t shown = 0;

    while (shown < count && shown < MOST_INNER_ROWS &&
           space->sites->inner.items[shown].share.at_peak_bytes >
               space->peak.bytes / LEAST_INNER_PART)
        shown++;
    return table->is_whole ? count : shown;
}

static struct phrase inner_name(const struct group_table *table, const struct site_row *row)
{
    int columns = table->room < MOST_NAME_COLUMNS ? table->room : MOST_NAME_COLUMNS;

    return phrase_format(INNER_SITE_PREFIX "%s",
                         site_phrase(&row->site, columns - (int)strlen(INNER_SITE_PREFIX)).text);
}

static void print_inner_rows(struct group_table *table, const struct space_model *space, int width)
{
    for (size_t i = 0; i < count_inner_rows(table, space); i++) {
        const struct site_row *row = &space->sites->inner.items[i];

        print_row(table, &(struct group){.site = row->site, .share = row->share},
                  inner_name(table, row), width, space->peak.bytes);
        table->has_inner_rows = true;
    }
}

static void print_table(struct group_table *table, struct process_space place)
{
    const struct group *groups = place.space->sites->groups[table->by].items;
    size_t count = place.space->sites->groups[table->by].count, left_out = 0;
    bool *chosen = choose_rows(table, groups, count);
    int width = (int)strlen(grouping_name(table->by));
    struct share rest = {0};

    for (size_t i = 0; i < count; i++) {
        int own = chosen[i] ? text_width(name_of(table, &groups[i]).text) : 0;
        width = own > width && own <= MOST_ALIGNED_COLUMNS ? own : width;
    }
    for (size_t i = 0; i < count_inner_rows(table, place.space); i++) {
        int own = text_width(inner_name(table, &place.space->sites->inner.items[i]).text);
        width = own > width && own <= MOST_ALIGNED_COLUMNS ? own : width;
    }
    print_place(table->out, place);
    print_header(table, width);
    for (size_t i = 0; i < count; i++) {
        if (chosen[i]) {
            print_row(table, &groups[i], name_of(table, &groups[i]), width,
                      place.space->peak.bytes);
            if (i == 0)
                print_inner_rows(table, place.space, width);
        } else {
            share_add(&rest, &groups[i].share);
            left_out++;
        }
    }
    if (left_out) {
        print_figures(table, &rest, place.space->peak.bytes);
        fprintf(table->out, "  %s\n", more_rows_phrase(left_out, place.space->name).text);
    }
    fputc('\n', table->out);
    free(chosen);
}

static bool has_names(const struct space_model *space, enum grouping by)
{
    for (size_t i = 0; space->sites && i < space->sites->groups[by].count; i++) {
        if (!is_the_rest(&space->sites->groups[by].items[i], by))
            return true;
    }
    return false;
}

static const char *why_no_names(enum grouping by)
{
    if (by == BY_OPERATOR)
        return "Nothing was allocated inside a PyTorch or TensorFlow operator. Try --by line "
               "instead.";
    if (by == BY_RANGE)
        return "Nothing was allocated inside a range. Mark one with record_function, NVTX or "
               "memtrace_range_push().";
    return "The trace has no call stacks. If it was recorded with MEMTRACE_STACKS=none, run again "
           "without that.";
}

static void print_notes(const struct group_table *table, const struct focus *focus)
{
    fputs(COLUMNS_NOTE, table->out);
    if (table->has_classes)
        fprintf(
            table->out,
            "%s\nBoth are parts of what was allocated. The lifetime of any remainder is unknown.\n",
            note_on_lifetimes(focus->main.process));
    if (table->has_inner_rows)
        fputs("Rows that begin with 'in' are lines of libraries, and parts of your line above "
              "them.\n",
              table->out);
    if (table->has_estimates)
        fputs(SAMPLING_NOTE, table->out);
}

/* On a narrow terminal, columns of numbers are dropped to leave room for the names. */
static struct group_table table_within(int columns)
{
    struct group_table table = {.room = columns - FIGURE_COLUMNS};

    table.has_counts = table.room >= LEAST_NAME_COLUMNS;
    table.room += table.has_counts ? 0 : CELL_COLUMNS;
    table.has_classes = table.room >= LEAST_NAME_COLUMNS;
    table.room += table.has_classes ? 0 : 2 * CELL_COLUMNS;
    return table;
}

static void print_site_tables(FILE *out, const struct focus *focus, enum grouping by, int columns,
                              bool is_whole)
{
    struct group_table table = table_within(columns);
    bool any_has_names = false;

    table.out = out;
    table.by = by;
    table.is_whole = is_whole;
    for (size_t i = 0; i < focus->spaces.count; i++)
        any_has_names |= has_names(focus->spaces.items[i], by);
    for (size_t i = 0; i < focus->spaces.count; i++) {
        const struct space_model *space = focus->spaces.items[i];

        if (any_has_names ? has_names(space, by) : i == 0 && space->sites)
            print_table(&table, (struct process_space){focus->main.process, space});
    }
    if (!any_has_names)
        fprintf(out, "%s\n", why_no_names(by));
    print_notes(&table, focus);
}

void print_groups(FILE *out, const struct model *model, enum grouping by, int columns)
{
    struct focus focus = focus_on(model);

    if (by == BY_MODULE || by == BY_TENSOR)
        print_tensor_tables(out, &focus, by, columns, model->some_spaces);
    else
        print_site_tables(out, &focus, by, columns, model->some_spaces);
    print_coverage(out, model);
    if (focus.others.count) {
        fprintf(out, "This is one of %s. To see the next largest, add --pid %" PRIu32 ".\n",
                show_amount(model->processes.count, "process", "processes").text,
                focus.others.items[0].fullest.process->pid);
    }
    focus_clear(&focus);
}
