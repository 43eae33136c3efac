/* The tree of --by module. */
#include <stdlib.h>

#include "text/phrases.h"
#include "text/tensor_text.h"
#include "view/terminal/tensor_table.h"

#define LEAST_CELL_COLUMNS 10
#define LEAST_NAME_COLUMNS 26
#define MOST_NAME_COLUMNS 120
#define LEAST_PART                                                                                 \
    100 /* Unless all are asked for, a module under 1/100 of the total has no row.                 \
         */

/* The columns that follow the share: the roles, and then the mapped parameters. */
#define MAPPED ROLE_COUNT
#define PART_COUNT (ROLE_COUNT + 1)

struct parts {
    uint64_t bytes[PART_COUNT];
};

struct tree_row {
    const struct module_node *node; /* NULL in a row that sums up modules without a row */
    size_t hidden;                  /* how many modules that row sums up */
    bool is_own;                    /* the row is the node without its submodules */
    const char *name;               /* the part of the node's path below the row above it */
    int indent;
    struct parts parts;
};

struct module_table {
    struct screen *screen;
    const struct space_model *space;
    struct module_tree tree;
    struct model_names models;
    uint64_t least_bytes;
    ARRAY(struct tree_row) rows;
    bool has_hidden; /* some module has no row */
    bool shows[PART_COUNT];
    int name_start;
};

static struct parts parts_of(const struct module_node *node)
{
    struct parts parts = {.bytes[MAPPED] = node->mapped_bytes};

    memcpy(parts.bytes, node->role_bytes, sizeof(node->role_bytes));
    return parts;
}

static uint64_t sum_of(const struct parts *parts, int count)
{
    uint64_t sum = 0;

    for (int part = 0; part < count; part++)
        sum += parts->bytes[part];
    return sum;
}

static uint64_t weight_of(const struct module_node *node)
{
    return node->at_peak_bytes + node->mapped_bytes;
}

static bool is_mere_wrapper(const struct module_node *node)
{
    return node->depth && node->descendants && node[1].descendants + 1 == node->descendants &&
           weight_of(&node[1]) == weight_of(node);
}

static void list_siblings(struct module_table *table, const struct module_node *parent,
                          const struct module_node *first, size_t count, int indent);

/* A module that holds nothing but one submodule shares a row with it, as in `h.*`. */
static void list_node(struct module_table *table, const struct module_node *node, int indent)
{
    size_t name_at = node->path ? (size_t)(node->name - node->path) : 0;

    while (is_mere_wrapper(node))
        node++;
    ARRAY_PUSH(table->rows, (struct tree_row){.node = node,
                                              .name = node->path ? node->path + name_at : NULL,
                                              .indent = indent,
                                              .parts = parts_of(node)});
    if (indent < MOST_NAME_COLUMNS)
        list_siblings(table, node, node + 1, node->descendants, indent + 2);
}

static void list_if_large(struct module_table *table, const struct tree_row *row)
{
    uint64_t bytes = sum_of(&row->parts, PART_COUNT);

    if (bytes && bytes >= table->least_bytes)
        ARRAY_PUSH(table->rows, *row);
}

/* Lists what the parent holds itself, its large submodules, and the sum of the small ones. A parent
 * without a large submodule needs no rows beneath its own. */
static void list_siblings(struct module_table *table, const struct module_node *parent,
                          const struct module_node *first, size_t count, int indent)
{
    struct tree_row own = {.node = parent, .is_own = true, .indent = indent};
    struct tree_row rest = {.indent = indent};
    size_t large = 0;

    if (parent)
        own.parts = parts_of(parent);
    for (size_t i = 0; i < count; i += first[i].descendants + 1) {
        struct parts parts = parts_of(&first[i]);
        bool is_small = weight_of(&first[i]) < table->least_bytes;

        large += !is_small;
        rest.hidden += is_small;
        for (int part = 0; part < PART_COUNT; part++) {
            own.parts.bytes[part] -= parent ? parts.bytes[part] : 0;
            rest.parts.bytes[part] += is_small ? parts.bytes[part] : 0;
        }
    }
    table->has_hidden |= rest.hidden > 0;
    if (parent && !large)
        return;
    list_if_large(table, &own);
    for (size_t i = 0; large--; i += first[i].descendants + 1)
        list_node(table, &first[i], indent);
    list_if_large(table, &rest);
}

static const char *title_of(int part)
{
    return part == MAPPED ? "mapped" : role_name(part);
}

static int width_of(int part)
{
    int width = (int)strlen(title_of(part)) + 1;

    return width > LEAST_CELL_COLUMNS ? width : LEAST_CELL_COLUMNS;
}

/* On a narrow terminal, the columns with the fewest bytes make room for the names. Returns whether
 * a column went that was large enough to be missed. */
static bool choose_columns(struct module_table *table)
{
    struct parts left = {.bytes[MAPPED] = table->space->tensors->mapped_parameter_bytes};
    bool is_full = false, is_cut = false;

    memcpy(left.bytes, table->space->roles.bytes, sizeof(table->space->roles.bytes));
    table->name_start = SHARE_END + 2;
    while (sum_of(&left, PART_COUNT)) {
        int largest = 0;

        for (int part = 0; part < PART_COUNT; part++)
            largest = left.bytes[part] > left.bytes[largest] ? part : largest;
        is_full |=
            table->name_start + width_of(largest) + LEAST_NAME_COLUMNS > table->screen->columns;
        is_cut |= is_full && left.bytes[largest] >= table->least_bytes;
        left.bytes[largest] = 0;
        table->shows[largest] = !is_full;
        table->name_start += is_full ? 0 : width_of(largest);
    }
    return is_cut;
}

/* " (Linear)", " (12 x Linear)", or nothing if the class is unknown. */
static struct phrase class_phrase(const struct module_node *node)
{
    if (!node->class_name)
        return (struct phrase){""};
    return phrase_format(" (%s%s%s)", node->repeats > 1 ? show_count(node->repeats).text : "",
                         node->repeats > 1 ? " x " : "", phrase_of(node->class_name, 40).text);
}

static struct phrase name_of(const struct module_table *table, const struct tree_row *row,
                             bool whole_path, int columns)
{
    const struct module_node *node = row->node;

    if (!node)
        return phrase_format("(%s smaller)", show_count(row->hidden).text);
    if (row->is_own)
        return (struct phrase){"(itself)"};
    if (!node->depth)
        return module_phrase(model_name(&table->models, node->model), node->path, columns);

    struct phrase name = module_phrase(NULL, whole_path ? node->path : row->name, columns);
    struct phrase longer = phrase_format("%s%s", name.text, class_phrase(node).text);
    if ((text_width(longer.text) > columns || !node->class_name) && strchr(row->name, '*'))
        longer = phrase_format("%s (%s of them)", name.text, show_count(node->repeats).text);
    return text_width(longer.text) <= columns ? longer : name;
}

static bool whole_paths_fit(const struct module_table *table, int room)
{
    for (size_t i = 0; i < table->rows.count; i++) {
        const struct tree_row *row = &table->rows.items[i];

        if (row->indent + text_width(name_of(table, row, true, MOST_NAME_COLUMNS).text) > room)
            return false;
    }
    return true;
}

static void add_parts(const struct module_table *table, const struct parts *parts)
{
    int column = SHARE_END;

    for (int part = 0; part < PART_COUNT; part++) {
        if (!table->shows[part])
            continue;
        column += width_of(part);
        screen_right(table->screen, column,
                     !parts               ? title_of(part)
                     : parts->bytes[part] ? show_bytes(parts->bytes[part]).text
                                          : "-");
    }
}

static void add_rows(const struct module_table *table)
{
    struct screen *screen = table->screen;
    int room = screen->columns - table->name_start;

    room = room < MOST_NAME_COLUMNS ? room : MOST_NAME_COLUMNS;
    bool whole_paths = whole_paths_fit(table, room);

    screen_right(screen, BYTES_END, "at peak");
    screen_right(screen, SHARE_END, "share");
    add_parts(table, NULL);
    screen_left(screen, table->name_start, "module");
    screen_end_row(screen);
    for (size_t i = 0; i < table->rows.count; i++) {
        const struct tree_row *row = &table->rows.items[i];
        uint64_t bytes = sum_of(&row->parts, ROLE_COUNT);
        int indent = row->indent < room / 2 ? row->indent : room / 2;

        screen_right(screen, BYTES_END, bytes ? show_bytes(bytes).text : "0");
        screen_right(screen, SHARE_END,
                     bytes ? show_share(bytes, table->space->peak.bytes).text : "");
        add_parts(table, &row->parts);
        screen_left(screen, table->name_start + indent,
                    name_of(table, row, whole_paths, room - indent).text);
        screen_end_row(screen);
    }
}

void add_module_table(struct screen *screen, const struct space_model *space, bool is_whole)
{
    uint64_t total = space->peak.bytes + space->tensors->mapped_parameter_bytes;
    struct module_table table = {
        .screen = screen,
        .space = space,
        .tree = module_tree_of(space->tensors),
        .models = model_names_of(space->tensors),
        .least_bytes = is_whole ? 0 : total / LEAST_PART,
    };

    list_siblings(&table, NULL, table.tree.nodes.items, table.tree.nodes.count, 0);
    bool is_cut = choose_columns(&table);
    add_rows(&table);
    if (is_cut) {
        screen_add(screen, "The smallest roles do not fit: widen the terminal, or add | less -S.");
        screen_end_row(screen);
    }
    if (table.shows[MAPPED]) {
        screen_add(screen, "mapped: parameters in a memory-mapped file, which are not part of the "
                           "peak.");
        screen_end_row(screen);
    }
    screen_add(screen, "Each row includes the rows that are indented below it.");
    screen_end_row(screen);
    if (table.has_hidden) {
        char *name = text_shell_quoted(space->name);

        screen_add(screen, "Rows under 1%% are left out; --space %s lists them all.", name);
        screen_end_row(screen);
        free(name);
    }
    free(table.rows.items);
    model_names_clear(&table.models);
    module_tree_clear(&table.tree);
}
