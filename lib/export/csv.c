/* The CSV export: one row for each block, written as soon as its lifetime class is known. */
#include <inttypes.h>
#include <stdlib.h>

#include "export/exports.h"
#include "text/csv_cell.h"
#include "text/site_text.h"

#define SITE_COLUMNS 100

static const char header[] = "process,pid,rank,space,alloc_us,free_us,size,class,step,"
                             "site,function,file,line,library,range\n";

/* The text of the cells for one space, stack or range, which many rows repeat. */
struct cached_cells {
    uint64_t id_plus_1;
    const char *text; /* NULL for a space that is not selected */
};

struct csv_table {
    struct event_export *export;
    uint32_t process;
    struct map by_space, by_stack, by_range;
    struct names texts;
};

static struct phrase number_if(bool is_known, uint64_t number)
{
    return is_known ? phrase_format("%" PRIu64, number) : phrase_format("%s", "");
}

static char *cells_of_space(const struct csv_table *table, const struct process_context *context,
                            uint32_t index)
{
    const struct process *ledger = &context->process->ledger;
    const char *name = ledger->spaces.items[index].name;

    if (!selection_has_space(table->export->selection, name))
        return NULL;
    char *space = csv_cell(name);
    char *cells =
        must_format("%" PRIu32 ",%" PRIu32 ",%s,%s", table->process, ledger->pid,
                    number_if(ledger->rank != NO_RANK, (uint64_t)ledger->rank).text, space);
    free(space);
    return cells;
}

static char *cells_of_stack(const struct csv_table *table, const struct process_context *context,
                            uint32_t stack)
{
    struct site site = locate_site(context->locator, context->process, stack);
    char *parts[] = {
        csv_cell(site_is_known(&site) ? site_phrase(&site, SITE_COLUMNS).text : NULL),
        csv_cell(site.function),
        csv_cell(site.file),
        csv_cell(site.library),
    };
    char *cells = must_format("%s,%s,%s,%s,%s", parts[0], parts[1], parts[2],
                              number_if(site.line, site.line).text, parts[3]);

    (void)table;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        free(parts[i]);
    return cells;
}

static char *cells_of_range(const struct csv_table *table, const struct process_context *context,
                            uint32_t range)
{
    const struct stack_table *stacks = &context->process->stacks;
    const struct stack_node *node = stack_node(stacks, range);

    (void)table;
    return csv_cell(node ? stack_text(stacks, node->frame.name) : NULL);
}

static const char *
cached(struct csv_table *table, const struct process_context *context, struct map *map, uint32_t id,
       char *(*make)(const struct csv_table *, const struct process_context *, uint32_t))
{
    struct cached_cells *cells = MAP_FIND(struct cached_cells, map, (uint64_t)id + 1);

    if (!cells) {
        char *text = make(table, context, id);
        cells = MAP_INSERT(struct cached_cells, map, (uint64_t)id + 1);
        cells->text = text ? names_copy(&table->texts, text) : NULL;
        free(text);
    }
    return cells->text;
}

static void *begin(void *shared, const struct process_context *context)
{
    struct event_export *export = shared;
    const struct process *ledger = &context->process->ledger;

    if (!selection_has_process(export->selection, ledger->pid, ledger->rank))
        return NULL;
    if (!export->processes)
        fputs(header, export->out);

    struct csv_table *table = must_calloc(1, sizeof(*table));
    table->export = export;
    table->process = export->processes++;
    return table;
}

/* There may be a billion rows, and printf() would take most of their time. */
static char *put_number(char *out, bool is_known, uint64_t number)
{
    char digits[20];
    size_t count = 0;

    *out++ = ',';
    for (; is_known && (number || !count); number /= 10)
        digits[count++] = (char)('0' + number % 10);
    while (count)
        *out++ = digits[--count];
    return out;
}

static void write_row(void *state, const struct process_context *context,
                      const struct classified_block *classified)
{
    static const char *const classes[CLASS_COUNT] = {",temporary", ",persistent", ",undecided"};
    struct csv_table *table = state;
    const struct block *block = classified->block;
    const char *space = cached(table, context, &table->by_space, block->space, cells_of_space);
    uint64_t origin_us = context->request->origin_us;
    int64_t step = birth_step_of(block);
    FILE *out = table->export->out;
    char figures[128], *end = figures;

    if (!space || !scope_has_step(context->now->scope, step))
        return;
    end = put_number(end, true, origin_us + block->born_us);
    end = put_number(end, classified->is_freed, origin_us + classified->end_us);
    end = put_number(end, true, block->size);
    end = put_number(stpcpy(end, classes[classified->class_id]), step != NO_STEP, (uint64_t)step);
    stpcpy(end, ",");
    fputs_unlocked(space, out);
    fputs_unlocked(figures, out);
    fputs_unlocked(cached(table, context, &table->by_stack, block->origin.stack, cells_of_stack),
                   out);
    fputc_unlocked(',', out);
    fputs_unlocked(cached(table, context, &table->by_range, block->origin.range, cells_of_range),
                   out);
    fputc_unlocked('\n', out);
}

static void end(void *state, const struct process_context *context, struct process_model *process)
{
    struct csv_table *table = state;

    (void)context;
    (void)process;
    map_clear(&table->by_space);
    map_clear(&table->by_stack);
    map_clear(&table->by_range);
    names_clear(&table->texts);
    free(table);
}

const struct observer csv_observer = {.begin = begin, .classified = write_row, .end = end};
