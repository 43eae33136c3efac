#include "view/terminal/tensor_table.h"

#include "base/units.h"
#include "text/site_text.h"
#include "text/tensor_text.h"

#define GAP 2
#define TEXT_START (SHARE_END + GAP)
#define MOST_CELL_COLUMNS 60
#define LEAST_CELL_COLUMNS 18 /* If the module has less room, each group takes two rows. */

enum cell {
    CELL_ROLE,
    CELL_MODULE,
    CELL_OPERATOR,
    CELL_TENSORS,
    CELL_LINE,
    CELL_SOURCE, /* it gets whatever room is left */
    CELL_COUNT,
};

struct tensor_table {
    struct screen *screen;
    struct model_names models;
    int widths[CELL_COUNT]; /* 0 for a column that is left out */
    int count_width;        /* of the numbers before the shapes */
    bool with_operators;
    bool has_other_shapes; /* some group has more tensors than those of its main shape */
    bool is_compact;       /* the roles and shapes are in their short forms */
    bool is_stacked;       /* the tensors and the line go below the role and the module */
};

static struct phrase tensors_cell(const struct tensor_table *table,
                                  const struct tensor_group *group, int columns)
{
    const char *more = group->main_blocks.count < group->blocks.count ? " +" : "";
    struct phrase count =
        phrase_format("%*s x ", table->count_width, show_count(group->main_blocks.count).text);
    int room = columns - text_width(count.text) - text_width(more);
    struct phrase shape = shape_phrase(group->main->dtype, group->main->shape,
                                       table->is_compact ? MOST_CELL_COLUMNS : room);

    for (char *comma; table->is_compact && (comma = strstr(shape.text, ", "));)
        memmove(comma + 1, comma + 2, strlen(comma + 1));
    return phrase_format("%s%s%s", count.text, shape.text, more);
}

static struct phrase cell_of(const struct tensor_table *table, const struct tensor_group *group,
                             enum cell cell, int columns)
{
    const struct tensor_row *row = group->main;
    const struct site *site = site_is_known(&row->inner) ? &row->inner : &row->site;

    switch (cell) {
    case CELL_ROLE:
        if (table->is_compact && row->role == ROLE_OPTIMIZER)
            return phrase_of(role_name(row->role), columns);
        if (table->is_compact && row->kind == TENSOR_EVALUATION_OUTPUT)
            return phrase_of("outputs", columns);
        return phrase_of(tensor_label(row->role, row->kind), columns);
    case CELL_MODULE:
        return module_phrase(model_to_show(&table->models, row->module.model, group->path),
                             group->path, columns);
    case CELL_TENSORS:
        return tensors_cell(table, group, columns);
    case CELL_OPERATOR:
        return phrase_of(row->op ? row->op : "", columns);
    case CELL_SOURCE:
        return phrase_of(site->source ? site->source : "", columns);
    default:
        return site_phrase(site, columns);
    }
}

static int larger(int a, int b)
{
    return a > b ? a : b;
}

static struct phrase title_of(const struct tensor_table *table, enum cell cell)
{
    static const char *const titles[CELL_COUNT] = {"role",    "module",       "operator",
                                                   "tensors", "allocated at", ""};

    return phrase_format("%s%s", titles[cell],
                         cell == CELL_TENSORS && table->has_other_shapes ? " (+ others)" : "");
}

static void measure(struct tensor_table *table, const struct tensor_group *groups, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        table->count_width =
            larger(table->count_width, text_width(show_count(groups[i].main_blocks.count).text));
        table->has_other_shapes |= groups[i].main_blocks.count < groups[i].blocks.count;
    }
    for (enum cell cell = 0; cell <= CELL_LINE; cell++) {
        if (cell == CELL_OPERATOR && !table->with_operators)
            continue;
        table->widths[cell] = text_width(title_of(table, cell).text);
        for (size_t i = 0; i < count; i++) {
            struct phrase text = cell_of(table, &groups[i], cell, MOST_CELL_COLUMNS);
            table->widths[cell] = larger(table->widths[cell], text_width(text.text));
        }
    }
}

static int width_of(const struct tensor_table *table, enum cell first, enum cell last)
{
    int width = -GAP;

    for (enum cell cell = first; cell <= last; cell++)
        width += table->widths[cell] ? table->widths[cell] + GAP : 0;
    return width;
}

/* To fit a row, the module's path is shortened. Returns false if that is not enough. */
static bool fit_one_row(struct tensor_table *table, int room)
{
    int *widths = table->widths, left = room - width_of(table, CELL_ROLE, CELL_LINE);

    if (left < 0 && widths[CELL_MODULE] + left < LEAST_CELL_COLUMNS)
        return false;
    widths[CELL_MODULE] += left < 0 ? left : 0;
    widths[CELL_SOURCE] = left - GAP >= LEAST_CELL_COLUMNS ? left - GAP : 0;
    return true;
}

/* Narrows a cell until its row fits, but not below `least`. */
static void narrow(struct tensor_table *table, enum cell cell, int least, int room)
{
    bool is_above = cell < CELL_TENSORS;
    int excess = is_above ? width_of(table, CELL_ROLE, CELL_OPERATOR) - room
                          : width_of(table, CELL_TENSORS, CELL_LINE) + GAP - room;

    if (excess > 0 && table->widths[cell] > least)
        table->widths[cell] = larger(table->widths[cell] - excess, least);
}

static void fit_two_rows(struct tensor_table *table, int room)
{
    table->is_stacked = true;
    narrow(table, CELL_MODULE, room / 3, room);
    narrow(table, CELL_OPERATOR, LEAST_CELL_COLUMNS, room);
    narrow(table, CELL_MODULE, LEAST_CELL_COLUMNS, room);
    narrow(table, CELL_LINE, LEAST_CELL_COLUMNS, room);
    narrow(table, CELL_TENSORS, LEAST_CELL_COLUMNS, room);
}

static void add_cells(const struct tensor_table *table, const struct phrase cells[CELL_COUNT])
{
    int column = TEXT_START;

    for (enum cell cell = 0; cell < CELL_COUNT; cell++) {
        if (!table->widths[cell])
            continue;
        if (table->is_stacked && cell == CELL_TENSORS) {
            screen_end_row(table->screen);
            column = TEXT_START + GAP;
        }
        screen_left(table->screen, column, cells[cell].text);
        column += table->widths[cell] + GAP;
    }
    screen_end_row(table->screen);
}

static void add_figures(struct screen *screen, uint64_t bytes, uint64_t peak_bytes)
{
    screen_right(screen, BYTES_END, show_bytes(bytes).text);
    screen_right(screen, SHARE_END, show_share(bytes, peak_bytes).text);
}

static void add_header(const struct tensor_table *table)
{
    struct phrase cells[CELL_COUNT];

    for (enum cell cell = 0; cell < CELL_COUNT; cell++)
        cells[cell] = title_of(table, cell);
    screen_right(table->screen, BYTES_END, "at peak");
    screen_right(table->screen, SHARE_END, "share");
    if (!table->is_stacked) {
        add_cells(table, cells);
        return;
    }
    screen_left(table->screen, TEXT_START,
                table->with_operators ? "role, module and operator" : "role and module");
    screen_add(table->screen, "; below, %s and line", cells[CELL_TENSORS].text);
    screen_end_row(table->screen);
}

/* Whether two rows would read alike although their modules differ. */
static bool confuses_modules(const struct tensor_table *table, const struct tensor_group *groups,
                             size_t count)
{
    struct names whole = {0}, shown = {0};

    for (size_t i = 0; i < count; i++) {
        names_index(&whole, cell_of(table, &groups[i], CELL_MODULE, MOST_CELL_COLUMNS).text);
        names_index(&shown,
                    cell_of(table, &groups[i], CELL_MODULE, table->widths[CELL_MODULE]).text);
    }

    bool confuses = shown.texts.count < whole.texts.count;
    names_clear(&whole);
    names_clear(&shown);
    return confuses;
}

/* Chooses the first form of the table that fits. */
static void lay_out(struct tensor_table *table, const struct tensor_group *groups, size_t count)
{
    int room = (table->screen->columns ? table->screen->columns : screen_columns()) - TEXT_START;

    for (int is_compact = 0; is_compact <= 1; is_compact++) {
        struct tensor_table trial = *table;

        trial.is_compact = is_compact;
        measure(&trial, groups, count);
        if (fit_one_row(&trial, room) && !confuses_modules(&trial, groups, count)) {
            *table = trial;
            return;
        }
    }
    measure(table, groups, count);
    fit_two_rows(table, room);
}

void add_tensor_table(struct screen *screen, const struct space_model *space,
                      const struct tensor_group *groups, size_t count, bool with_operators)
{
    struct tensor_table table = {
        .screen = screen,
        .models = model_names_of(space->tensors),
        .with_operators = with_operators,
    };

    lay_out(&table, groups, count);
    add_header(&table);
    for (size_t i = 0; i < count; i++) {
        struct phrase cells[CELL_COUNT] = {0};

        for (enum cell cell = 0; cell < CELL_COUNT; cell++) {
            if (table.widths[cell])
                cells[cell] = cell_of(&table, &groups[i], cell, table.widths[cell]);
        }
        add_figures(screen, groups[i].blocks.bytes, space->peak.bytes);
        add_cells(&table, cells);
    }
    model_names_clear(&table.models);
}

void add_tensor_remainder(struct screen *screen, const struct space_model *space, uint64_t bytes,
                          const char *label)
{
    add_figures(screen, bytes, space->peak.bytes);
    screen_left(screen, TEXT_START, label);
    screen_end_row(screen);
}
