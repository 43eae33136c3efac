#include "trace/replay.h"

#include <stdlib.h>

void replay_lose_sync(struct replay *replay)
{
    if (replay->mode == REPLAY_RESTORING)
        live_clear(&replay->process.blocks);
    replay->mode = REPLAY_LOST;
    replay->process.damaged = true;
}

void replay_free(struct job *job, struct replay *replay)
{
    ledger_detach(job, &replay->process.ledger);
    process_clear(&replay->process.ledger);
    live_clear(&replay->process.blocks);
    stacks_clear(&replay->process.stacks);
    free(replay->process.holders.list.items);
    free(replay->skim);
    free(replay);
}

static bool abandon(struct replay_context *context, struct section_reader *section)
{
    context->has_invalid_records = true;
    replay_lose_sync(section->replay);
    section->times = (struct op_times){0};
    section->columns[COLUMN_OPS] = (struct cursor){0};
    return false;
}

static size_t room_for(const struct section_reader *section, enum trace_column column)
{
    return cursor_left(&section->columns[column]) + UNPACK_SLACK;
}

void sections_unpack(struct replay_context *context, struct section_reader *sections, size_t count)
{
    size_t number_count = 0, time_count = 0;

    if (!count)
        return;
    for (struct section_reader *at = sections; at < sections + count; at++) {
        number_count += room_for(at, COLUMN_SIZES) + room_for(at, COLUMN_DISTANCES);
        time_count += room_for(at, COLUMN_OPS);
    }
    buffer_reserve(&context->numbers, number_count * sizeof(uint32_t));
    buffer_reserve(&context->times, time_count * sizeof(uint64_t));

    uint32_t *numbers = (uint32_t *)context->numbers.bytes;
    uint64_t *times = (uint64_t *)context->times.bytes;
    for (struct section_reader *at = sections; at < sections + count; at++) {
        const struct cursor *columns = at->columns;

        at->sizes = unpack_numbers(columns[COLUMN_SIZES], numbers);
        numbers += room_for(at, COLUMN_SIZES);
        at->distances = unpack_numbers(columns[COLUMN_DISTANCES], numbers);
        numbers += room_for(at, COLUMN_DISTANCES);
        at->times = unpack_times(columns[COLUMN_TIME_RUNS], columns[COLUMN_TIME_STEPS], at->time_us,
                                 cursor_left(&columns[COLUMN_OPS]), times);
        times += room_for(at, COLUMN_OPS);
    }
}

bool section_advance(struct replay_context *context, struct section_reader *section)
{
    if (section->times.next != section->times.end) {
        section->time_us = *section->times.next;
        return true;
    }
    if (section->times.is_followed_by_error || cursor_has_more(&section->columns[COLUMN_OPS]))
        abandon(context, section);
    return false;
}

/* Takes an op's fields from their columns. Returns false if one has run out. */
static bool read_fields(struct section_reader *section, enum op op, uint64_t *distance,
                        struct block *made)
{
    struct cursor *columns = section->columns;

    if (op_frees(op) && !take_unpacked(&section->distances, distance))
        return false;
    if (op == OP_FREE)
        return true;
    *made = (struct block){0};
    if (!take_unpacked(&section->sizes, &made->size))
        return false;
    made->origin = next_origin(&columns[COLUMN_ORIGINS], &section->blocks_to_origin,
                               &section->replay->process.stacks);
    if (op == OP_ALLOC || op == OP_REPLACE) {
        made->space = (uint16_t)get_at_most(&columns[COLUMN_SPACES], MAX_SPACES);
        made->traits = get_varint(&columns[COLUMN_SPACES]) & BLOCK_ALL_TRAITS;
        made->address = section->address = get_change(&columns[COLUMN_ADDRESSES], section->address);
    }
    return !(columns[COLUMN_SPACES].failed || columns[COLUMN_ADDRESSES].failed ||
             columns[COLUMN_ORIGINS].failed);
}

static bool can_make(const struct process *ledger, const struct block *block)
{
    return block->space < ledger->spaces.count && ledger->last_block < INT64_MAX;
}

static enum event_kind kind_of_op(enum op op)
{
    return op == OP_FREE ? EVENT_FREE : op_frees(op) ? EVENT_REPLACE : EVENT_ALLOC;
}

/* Returns false, and changes nothing, if the op is invalid. */
static bool apply_block_op(struct job *job, struct section_reader *section, enum op op,
                           uint64_t distance, struct event *event)
{
    struct replayed_process *process = &section->replay->process;

    if (op != OP_FREE && !can_make(&process->ledger, &event->made))
        return false;
    event->kind = kind_of_op(op);
    if (op_frees(op)) {
        struct block *old = block_at_distance(process, distance);

        if (!old || (op != OP_FREE && old->space != event->made.space))
            return false;
        event->freed = *old;
        live_remove(&process->blocks, old);
        ledger_free(job, &process->ledger, &event->freed, section->time_us);
    }
    if (op != OP_FREE) {
        ledger_make(job, &process->ledger, &event->made, section->time_us);
        *live_add(&process->blocks, event->made.id) = event->made;
    }
    return true;
}

/* Like apply_block_op(), for a reader that skims. */
static bool skim_block_op(struct job *job, struct section_reader *section, enum op op,
                          uint64_t distance, struct event *event)
{
    struct replay *replay = section->replay;
    struct process *ledger = &replay->process.ledger;
    struct live_blocks *kept = &replay->process.blocks;

    if (op != OP_FREE && !can_make(ledger, &event->made))
        return false;
    if (!replay->skim)
        replay->skim = skim_begin(kept);
    event->kind = kind_of_op(op);
    if (op_frees(op))
        event->freed = skim_free(replay->skim, kept, ledger->last_block, distance);
    if (op != OP_FREE) {
        ledger_make(job, ledger, &event->made, section->time_us);
        skim_make(replay->skim, kept, &event->made);
    }
    return true;
}

/* A process that is out of sync may have missed earlier definitions. That is no error, since the
 * next checkpoint repeats them all. */
static void apply_definitions(struct replay *replay, uint64_t op, struct cursor *note)
{
    struct stack_table *stacks = &replay->process.stacks;

    if (!(op == NOTE_TEXTS ? get_stack_texts : get_stack_nodes)(note, stacks) &&
        replay->mode == REPLAY_IN_SYNC)
        cursor_fail(note);
}

static bool apply_note(struct replay_context *context, struct section_reader *section, uint64_t op,
                       struct event *event)
{
    struct replay *replay = section->replay;
    struct cursor note = get_sized(&section->columns[COLUMN_NOTES]);
    bool filled = false;

    if (op == NOTE_STATE)
        replay_state(context, replay, &note);
    else if (op == NOTE_BLOCKS && replay->mode == REPLAY_RESTORING)
        replay_blocks(replay, &note, &section->origins);
    else if (op == NOTE_ORIGINS)
        section->origins = note;
    else if (op == NOTE_TEXTS || op == NOTE_FRAMES)
        apply_definitions(replay, op, &note);
    else if (replay->mode == REPLAY_IN_SYNC)
        filled = replay_event_note(context, section, op, &note, event);
    return note.failed ? abandon(context, section) : filled;
}

bool section_apply_op(struct replay_context *context, struct section_reader *section,
                      struct event *event)
{
    uint64_t op = get_varint(&section->columns[COLUMN_OPS]);

    section->times.next++;
    if (section->columns[COLUMN_OPS].failed || (op > OP_THREAD && op < OP_FIRST_NOTE))
        return abandon(context, section);
    if (op >= OP_FIRST_NOTE)
        return apply_note(context, section, op, event);
    if (op == OP_THREAD) {
        section->thread = get_u32(&section->columns[COLUMN_THREADS]);
        return false;
    }

    /* A process that is out of sync must still consume its columns, since a checkpoint may follow
     * in the same section. */
    uint64_t distance = 0;
    if (!read_fields(section, (enum op)op, &distance, &event->made) ||
        section->replay->mode == REPLAY_RESTORING)
        return abandon(context, section);
    if (section->replay->mode != REPLAY_IN_SYNC)
        return false;
    return (context->skims ? skim_block_op(context->job, section, (enum op)op, distance, event)
                           : apply_block_op(context->job, section, (enum op)op, distance, event)) ||
           abandon(context, section);
}
