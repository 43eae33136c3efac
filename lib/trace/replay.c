#include "trace/replay.h"

#include <stdlib.h>

#include "trace/state.h"

void replay_lose_step(struct replay *replay)
{
    if (replay->mode == REPLAY_RESTORING)
        map_clear(&replay->process.blocks);
    replay->mode = REPLAY_LOST;
    replay->process.damaged = true;
}

void replay_free(struct job *job, struct replay *replay)
{
    ledger_detach(job, &replay->process.ledger);
    process_clear(&replay->process.ledger);
    map_clear(&replay->process.blocks);
    free(replay);
}

static bool abandon(struct replay_context *context, struct section_reader *section)
{
    context->senseless = true;
    replay_lose_step(section->replay);
    section->run_left = 0;
    section->columns[COLUMN_OPS] = section->columns[COLUMN_TIME_RUNS] = (struct cursor){0};
    return false;
}

bool section_next_run(struct replay_context *context, struct section_reader *section)
{
    struct cursor *runs = &section->columns[COLUMN_TIME_RUNS];
    struct cursor *steps = &section->columns[COLUMN_TIME_STEPS];

    if (!cursor_has_more(runs))
        return cursor_has_more(&section->columns[COLUMN_OPS]) && abandon(context, section);
    section->run_left = get_varint(runs);
    section->time_us += get_at_most(steps, INT64_MAX - section->time_us);
    return (section->run_left && !steps->failed) || abandon(context, section);
}

static bool take_block(struct replay_context *context, struct section_reader *section,
                       uint64_t distance, struct block *freed)
{
    struct replayed_process *process = &section->replay->process;
    struct block *block =
        MAP_FIND(struct block, &process->blocks, process->ledger.last_block - distance);

    if (!block)
        return abandon(context, section);
    *freed = *block;
    MAP_REMOVE(&process->blocks, block);
    ledger_free(context->job, &process->ledger, freed, section->time_us);
    return true;
}

static void add_block(struct replay_context *context, struct section_reader *section,
                      struct block *made)
{
    struct replayed_process *process = &section->replay->process;

    ledger_make(context->job, &process->ledger, made, section->time_us);
    *MAP_INSERT(struct block, &process->blocks, made->id) = *made;
}

static bool apply_free(struct replay_context *context, struct section_reader *section,
                       struct event *event)
{
    struct cursor *distances = &section->columns[COLUMN_DISTANCES];
    uint64_t distance = get_varint(distances);

    event->kind = EVENT_FREE;
    return distances->failed ? abandon(context, section)
                             : take_block(context, section, distance, &event->freed);
}

static bool apply_alloc(struct replay_context *context, struct section_reader *section, enum op op,
                        struct event *event)
{
    struct cursor *columns = section->columns;
    struct process *ledger = &section->replay->process.ledger;

    event->kind = EVENT_ALLOC;
    event->made = (struct block){.size = get_varint(&columns[COLUMN_SIZES])};
    if (op == OP_ALLOC) {
        event->made.space =
            (uint16_t)get_at_most(&columns[COLUMN_SPACES], ledger->spaces.count - 1);
        event->made.address = get_change(&columns[COLUMN_ADDRESSES], section->address);
        section->address = event->made.address;
    }
    if (columns[COLUMN_SIZES].failed || columns[COLUMN_SPACES].failed ||
        columns[COLUMN_ADDRESSES].failed)
        return abandon(context, section);
    if (op == OP_REPLACE_HOST) {
        uint64_t distance = get_varint(&columns[COLUMN_DISTANCES]);
        const struct block *old =
            MAP_FIND(struct block, &section->replay->process.blocks, ledger->last_block - distance);

        if (!old || old->space != HOST_SPACE || columns[COLUMN_DISTANCES].failed)
            return abandon(context, section);
        take_block(context, section, distance, &event->freed);
        event->kind = EVENT_REPLACE;
    }
    add_block(context, section, &event->made);
    return true;
}

static bool same_tally(struct tally a, struct tally b)
{
    return a.count == b.count && a.bytes == b.bytes;
}

static bool same_totals(const struct process *a, const struct process *b)
{
    if (a->events != b->events || a->last_block != b->last_block ||
        a->step_count != b->step_count || a->spaces.count != b->spaces.count)
        return false;
    for (size_t i = 0; i < a->spaces.count; i++) {
        const struct space *left = &a->spaces.items[i], *right = &b->spaces.items[i];
        if (!same_tally(left->allocations, right->allocations) ||
            !same_tally(left->live, right->live) || left->peak.bytes != right->peak.bytes)
            return false;
    }
    return true;
}

static bool blocks_match_totals(const struct replayed_process *process)
{
    const struct process *ledger = &process->ledger;
    struct tally *live = must_calloc(ledger->spaces.count, sizeof(*live));
    bool match = true;

    MAP_FOR_EACH(struct block, block, &process->blocks) {
        live[block->space].count++;
        live[block->space].bytes += block->size;
    }
    for (size_t i = 0; i < ledger->spaces.count; i++)
        match = match && same_tally(live[i], ledger->spaces.items[i].live);
    free(live);
    return match;
}

static void finish_restoring(struct replay *replay, struct cursor *note)
{
    if (!blocks_match_totals(&replay->process)) {
        cursor_fail(note);
        return;
    }
    replay->mode = REPLAY_IN_STEP;
    replay->owes_resume = true;
}

static void adopt_state(struct replay_context *context, struct replay *replay,
                        struct process *state)
{
    struct replayed_process *process = &replay->process;

    state->number = process->ledger.number;
    ledger_detach(context->job, &process->ledger);
    process_clear(&process->ledger);
    process->ledger = *state;
    ledger_attach(context->job, &process->ledger);
    map_clear(&process->blocks);
    process->blocks_known = false;
    replay->mode = REPLAY_LOST;
    replay->blocks_awaited = 0;
    for (size_t i = 0; i < state->spaces.count; i++)
        replay->blocks_awaited += state->spaces.items[i].live.count;
}

static void begin_process(struct replay_context *context, struct replay *replay, size_t note_size)
{
    struct replayed_process *process = &replay->process;
    const struct process *ledger = &process->ledger;
    bool fresh = !ledger->events && !ledger->step_count && !replay->blocks_awaited;

    context->description_bytes += note_size + ledger->spaces.count * sizeof(struct space) +
                                  ledger->command.count * 4 * sizeof(char *);
    replay->begun = replay->owes_begin = true;
    process->wrapped = !fresh && context->after_wrap;
    process->damaged = !fresh && !context->after_wrap;
    process->blocks_known = fresh;
    if (fresh)
        replay->mode = REPLAY_IN_STEP;
}

static void apply_state(struct replay_context *context, struct replay *replay, struct cursor *note)
{
    struct process *ledger = &replay->process.ledger;
    struct process state = {0};
    size_t note_size = (size_t)(note->end - note->at);
    enum state_role role = (enum state_role)get_at_most(note, STATE_FINAL);

    get_process(note, context->job, &state);
    if (!note->failed && (!process_can_follow(&state, ledger) ||
                          (replay->mode == REPLAY_IN_STEP && !same_totals(&state, ledger))))
        cursor_fail(note);
    if (note->failed) {
        process_clear(&state);
        return;
    }
    replay->owes_end = role == STATE_FINAL;
    if (replay->mode == REPLAY_IN_STEP) {
        ledger->status = state.status;
        process_clear(&state);
        return;
    }
    adopt_state(context, replay, &state);
    if (!replay->begun)
        begin_process(context, replay, note_size);
    if (replay->mode == REPLAY_LOST && role == STATE_CHECKPOINT) {
        replay->mode = REPLAY_RESTORING;
        if (!replay->blocks_awaited)
            finish_restoring(replay, note);
    }
}

static void apply_blocks(struct replay *replay, struct cursor *note)
{
    struct replayed_process *process = &replay->process;

    for (struct block previous = {0}; cursor_has_more(note);) {
        struct block block = get_block(note, &process->ledger, &previous);

        if (note->failed || !replay->blocks_awaited--) {
            cursor_fail(note);
            return;
        }
        *MAP_INSERT(struct block, &process->blocks, block.id) = block;
    }
    if (!replay->blocks_awaited)
        finish_restoring(replay, note);
}

static bool give_text(struct replay_context *context, struct cursor *note, enum event_kind kind,
                      struct event *event)
{
    free(context->text);
    event->text = context->text = get_text(note, MAX_NAME_SIZE);
    event->kind = kind;
    return !note->failed;
}

static bool apply_event_note(struct replay_context *context, struct process *ledger, uint64_t op,
                             struct cursor *note, struct event *event)
{
    switch (op) {
    case NOTE_SPACE:
        context->description_bytes += (size_t)(note->end - note->at) + sizeof(struct space);
        get_space_name(note, context->job, ledger);
        return false;
    case NOTE_FAILURE:
        event->kind = EVENT_FAILURE;
        event->made =
            (struct block){.space = (uint16_t)get_at_most(note, ledger->spaces.count - 1)};
        event->made.size = get_varint(note);
        ledger->spaces.items[event->made.space].failures++;
        return true;
    case NOTE_STEP_BEGIN:
        if (ledger->step_count == UINT32_MAX)
            cursor_fail(note);
        if (!give_text(context, note, EVENT_STEP_BEGIN, event))
            return false;
        ledger->step_count++;
        ledger->in_step = true;
        return true;
    case NOTE_STEP_END:
        if (!ledger->in_step)
            return false;
        ledger->in_step = false;
        event->kind = EVENT_STEP_END;
        return true;
    case NOTE_RANGE_PUSH:
        return give_text(context, note, EVENT_RANGE_PUSH, event);
    case NOTE_RANGE_POP:
        event->kind = EVENT_RANGE_POP;
        return true;
    default:
        return false;
    }
}

static bool apply_note(struct replay_context *context, struct section_reader *section, uint64_t op,
                       struct event *event)
{
    struct replay *replay = section->replay;
    struct cursor note = get_sized(&section->columns[COLUMN_NOTES]);
    bool filled = false;

    if (op == NOTE_STATE)
        apply_state(context, replay, &note);
    else if (op == NOTE_BLOCKS && replay->mode == REPLAY_RESTORING)
        apply_blocks(replay, &note);
    else if (replay->mode == REPLAY_IN_STEP)
        filled = apply_event_note(context, &replay->process.ledger, op, &note, event);
    return note.failed ? abandon(context, section) : filled;
}

/* The columns are still consumed, since a checkpoint later in the section may resume from them. */
static void skip_op(struct section_reader *section, enum op op)
{
    struct cursor *columns = section->columns;

    if (op == OP_FREE || op == OP_REPLACE_HOST)
        get_varint(&columns[COLUMN_DISTANCES]);
    if (op != OP_FREE)
        get_varint(&columns[COLUMN_SIZES]);
    if (op == OP_ALLOC) {
        get_varint(&columns[COLUMN_SPACES]);
        section->address = get_change(&columns[COLUMN_ADDRESSES], section->address);
    }
}

bool section_apply_op(struct replay_context *context, struct section_reader *section,
                      struct event *event)
{
    uint64_t op = get_varint(&section->columns[COLUMN_OPS]);

    section->run_left--;
    if (section->columns[COLUMN_OPS].failed || (op > OP_THREAD && op < OP_FIRST_NOTE))
        return abandon(context, section);
    if (op >= OP_FIRST_NOTE)
        return apply_note(context, section, op, event);
    if (op == OP_THREAD) {
        section->thread = get_u32(&section->columns[COLUMN_THREADS]);
        return false;
    }
    if (section->replay->mode != REPLAY_IN_STEP) {
        if (section->replay->mode == REPLAY_RESTORING)
            return abandon(context, section);
        skip_op(section, (enum op)op);
        return false;
    }
    return op == OP_FREE ? apply_free(context, section, event)
                         : apply_alloc(context, section, (enum op)op, event);
}
