#include "trace/holders.h"

#include <stdlib.h>

#include "base/sorting.h"
#include "trace/format.h"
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

void holders_trim(struct holders *holders, size_t most)
{
    struct holder *items = holders->list.items;
    size_t count = holders->list.count;

    if (count <= most)
        return;
    qsort(items, count, sizeof(*items), largest_first);

    size_t *places = must_calloc((size_t)MAX_SPACES * LIFETIMES, sizeof(*places)); /* index + 1 */
    holders->list.count = most;
    for (size_t i = most; i < count; i++) {
        size_t *place = &places[items[i].space * LIFETIMES + lifetime_of(&items[i])];

        if (*place) {
            tally_add(&items[*place - 1].blocks, items[i].blocks);
        } else {
            items[i].origin = (struct origin){0};
            items[holders->list.count] = items[i];
            *place = ++holders->list.count;
        }
    }
    free(places);
}

static struct origin copy_origin(struct stack_table *to, const struct stack_table *from,
                                 struct origin origin)
{
    uint32_t stack = stacks_copy(to, from, origin.stack);
    return (struct origin){stack, stacks_copy(to, from, origin.range)};
}

void put_holders(struct buffer *buffer, const struct holders *holders,
                 const struct stack_table *stacks)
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
            holder.origin = (struct origin){ids[holder.origin.stack], ids[holder.origin.range]};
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
