#include <stdlib.h>

#include "analysis/sites/site_table.h"
#include "analysis/sites/tables.h"

#define MOST_DEPTH 4

/* The callers that lie so many calls outside the site. */
struct level {
    struct site_table table;
    ARRAY(struct site_row) rows;
};

/* A stack with fewer callers stays with its outermost one. */
static void add_holding(struct level levels[MOST_DEPTH], const struct process_context *context,
                        const struct holding *holding)
{
    struct site callers[MOST_DEPTH];
    size_t count = locate_callers(context->locator, context->process, holding->origin.stack,
                                  callers, MOST_DEPTH);

    for (size_t depth = 0; count && depth < MOST_DEPTH; depth++) {
        const struct site *caller = &callers[depth < count ? depth : count - 1];
        struct level *level = &levels[depth];
        uint32_t index = site_index(&level->table, caller);

        if (index == level->rows.count)
            ARRAY_PUSH(level->rows, (struct site_row){.site = *caller});
        share_add(&level->rows.items[index].share, &holding->estimated);
    }
}

/* The first at which the callers differ. Native code often has a wrapper with one caller that
 * matters, so there the nearest will do. */
static const struct level *telling_level(struct level levels[MOST_DEPTH],
                                         const struct site_row *row)
{
    for (size_t depth = 0; depth < MOST_DEPTH && levels[depth].rows.count; depth++) {
        struct level *level = &levels[depth];

        qsort(level->rows.items, level->rows.count, sizeof(struct site_row), site_row_order);
        if (level->rows.count > 1 &&
            level->rows.items[0].share.at_peak_bytes < row->share.at_peak_bytes / 4 * 3)
            return level;
    }
    return row->site.library ? &levels[0] : NULL;
}

void make_callers(struct sites *sites, const struct process_context *context,
                  const struct holdings *holdings, uint32_t row)
{
    struct level levels[MOST_DEPTH] = {0};

    for (size_t i = 0; i < holdings->list.count; i++) {
        const struct holding *holding = &holdings->list.items[i];

        if (holding->row == row && holding->estimated.at_peak_bytes)
            add_holding(levels, context, holding);
    }

    const struct level *level = telling_level(levels, &sites->rows.items[0]);
    for (size_t i = 0; level && i < level->rows.count; i++)
        ARRAY_PUSH(sites->callers, level->rows.items[i]);
    for (size_t depth = 0; depth < MOST_DEPTH; depth++) {
        site_table_clear(&levels[depth].table);
        free(levels[depth].rows.items);
    }
}
