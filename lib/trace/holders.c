#include "trace/holders.h"

#include <stdlib.h>

#include "base/sorting.h"
#include "trace/format.h"
#include "trace/labels.h"
#include "trace/state.h"

#define LIFETIMES 6

static unsigned lifetime_of(const struct holder *holder)
{
    return 2U * holder->updates + holder->is_freed;
}

static int largest_first(const void *left, const void *right)
{
    const struct holder *a = left, *b = right;
    return compare_numbers(b->blocks.bytes, a->blocks.bytes);
}

static int by_origin_and_lifetime(const void *left, const void *right)
{
    const struct holder *a = left, *b = right;
    int order = compare_numbers(holder_key(a), holder_key(b));

    return order ? order : compare_numbers(a->origin.label, b->origin.label);
}

/* Merges the equal rows from index `first` on, and sorts those largest first. */
static void merge_rows(struct holders *holders, size_t first)
{
    struct holder *items = holders->list.items;
    size_t count = holders->list.count, kept = first;

    qsort(items + first, count - first, sizeof(*items), by_origin_and_lifetime);
    for (size_t i = first; i < count; i++) {
        if (kept > first && by_origin_and_lifetime(&items[kept - 1], &items[i]) == 0)
            tally_add(&items[kept - 1].blocks, items[i].blocks);
        else
            items[kept++] = items[i];
    }
    holders->list.count = kept;
    qsort(items + first, kept - first, sizeof(*items), largest_first);
}

void holders_trim(struct holders *holders, struct stack_table *stacks, size_t most_labels,
                  size_t most_others)
{
    struct holder *items = holders->list.items;
    size_t whole = 0;

    if (holders->list.count <= most_others)
        return;
    qsort(items, holders->list.count, sizeof(*items), largest_first);
    for (size_t i = 0; i < holders->list.count; i++) {
        struct holder row = items[i];
        struct block_label label = label_of(stacks, row.origin.label);

        if (row.origin.label && whole < most_labels) {
            items[i] = items[whole];
            items[whole++] = row;
        } else {
            items[i].origin.label = label_intern(
                stacks, (struct block_label){.phase = label.phase, .role = label.role});
        }
    }
    merge_rows(holders, whole);
    for (size_t i = whole + most_others; i < holders->list.count; i++)
        items[i].origin.stack = items[i].origin.range = 0;
    merge_rows(holders, whole);
}

static struct origin copy_origin(struct stack_table *to, const struct stack_table *from,
                                 struct origin origin)
{
    origin.stack = stacks_copy(to, from, origin.stack);
    origin.range = stacks_copy(to, from, origin.range);
    module_copy_name(to, from, label_of(from, origin.label).module);
    origin.label = stacks_copy(to, from, origin.label);
    return origin;
}

void put_holders(struct buffer *buffer, const struct holders *holders,
                 const struct process *process, const struct stack_table *stacks)
{
    struct stack_table own = {0};
    struct buffer rows = {0};

    for (size_t i = 0; i < holders->list.count; i++) {
        const struct holder *holder = &holders->list.items[i];

        put_varint(&rows, holder->space);
        put_varint(&rows, lifetime_of(holder));
        put_origin(&rows, stacks ? copy_origin(&own, stacks, holder->origin) : holder->origin);
        put_varint(&rows, holder->blocks.count);
        put_varint(&rows, holder->blocks.bytes);
    }
    for (size_t i = 0; stacks && i < process->mapped.count; i++)
        module_copy_name(&own, stacks, process->mapped.items[i].module);
    put_varint(buffer, stacks != NULL);
    if (stacks)
        put_stack_table(buffer, &own, 1, 1);
    put_sized(buffer, rows.bytes, rows.size);
    buffer_clear(&rows);
    stacks_clear(&own);
}

/* Copies a whole table in one pass, and returns the new id of each node. stacks_copy() would walk
 * each stack separately. */
static uint32_t *merge_table(struct stack_table *to, const struct stack_table *from)
{
    uint32_t *ids = must_calloc(from->nodes.count + 1, sizeof(*ids));

    for (uint32_t id = 1; id <= from->nodes.count; id++) {
        const struct stack_node *node = stack_node(from, id);

        if (!node->parent || ids[node->parent])
            ids[id] = stacks_copy_frame(to, ids[node->parent], from, node->frame);
    }
    return ids;
}

void get_holders(struct cursor *cursor, const struct process *process, struct stack_table *stacks,
                 struct holders *holders)
{
    struct stack_table own = {0};
    uint32_t *ids = NULL;

    if (get_at_most(cursor, 1)) {
        get_stack_table(cursor, &own);
        ids = merge_table(stacks, &own);
    }

    struct cursor rows = get_sized(cursor);
    holders->list.count = 0;
    while (cursor_has_more(&rows)) {
        struct holder holder = {.space = (uint16_t)get_at_most(&rows, process->spaces.count - 1)};
        uint64_t lifetime = get_at_most(&rows, LIFETIMES - 1);

        holder.updates = (uint8_t)(lifetime / 2);
        holder.is_freed = lifetime % 2;
        holder.origin = get_origin(&rows, ids ? &own : stacks);
        if (ids)
            holder.origin = (struct origin){ids[holder.origin.stack], ids[holder.origin.range],
                                            ids[holder.origin.label]};
        holder.blocks.count = get_varint(&rows);
        holder.blocks.bytes = get_varint(&rows);
        holder.peak_last_block = process->spaces.items[holder.space].peak.last_block;
        ARRAY_PUSH(holders->list, holder);
    }
    if (rows.failed) {
        holders->list.count = 0;
        cursor_fail(cursor);
    }
    free(ids);
    stacks_clear(&own);
}
