#include "trace/replay.h"

#include <stdlib.h>

void replay_lose_step(struct replay *replay)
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
    free(replay->young_sizes);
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

/* Takes an op's fields from their columns. Returns false if one has run out. */
static bool read_fields(struct section_reader *section, enum op op, uint64_t *distance,
                        struct block *made)
{
    struct cursor *columns = section->columns;

    if (op_frees(op))
        *distance = get_varint(&columns[COLUMN_DISTANCES]);
    if (op == OP_FREE)
        return !columns[COLUMN_DISTANCES].failed;
    *made = (struct block){.size = get_varint(&columns[COLUMN_SIZES])};
    made->origin = next_origin(&columns[COLUMN_ORIGINS], &section->blocks_to_origin,
                               &section->replay->process.stacks);
    if (op == OP_ALLOC || op == OP_REPLACE) {
        made->space = (uint16_t)get_at_most(&columns[COLUMN_SPACES], MAX_SPACES);
        made->traits = get_varint(&columns[COLUMN_SPACES]) & BLOCK_ALL_TRAITS;
        made->address = section->address = get_change(&columns[COLUMN_ADDRESSES], section->address);
    }
    return !(columns[COLUMN_DISTANCES].failed || columns[COLUMN_SIZES].failed ||
             columns[COLUMN_SPACES].failed || columns[COLUMN_ADDRESSES].failed ||
             columns[COLUMN_ORIGINS].failed);
}

static struct block *block_at_distance(struct replayed_process *process, uint64_t distance)
{
    return live_find(&process->blocks, process->ledger.last_block - distance);
}

static bool can_make(const struct process *ledger, const struct block *block)
{
    return block->space < ledger->spaces.count && ledger->last_block < INT64_MAX;
}

/* Returns false, and changes nothing, if the op makes no sense. */
static bool apply_block_op(struct job *job, struct section_reader *section, enum op op,
                           uint64_t distance, struct event *event)
{
    struct replayed_process *process = &section->replay->process;

    if (op != OP_FREE && !can_make(&process->ledger, &event->made))
        return false;
    event->kind = op == OP_FREE ? EVENT_FREE : op_frees(op) ? EVENT_REPLACE : EVENT_ALLOC;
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

static void skim_free(struct replay *replay, uint64_t distance, struct block *freed)
{
    struct block *entry = block_at_distance(&replay->process, distance);

    if (entry) {
        *freed = *entry;
        live_remove(&replay->process.blocks, entry);
    } else {
        *freed = (struct block){.id = replay->process.ledger.last_block - distance,
                                .size = young_size(replay, distance)};
    }
}

/* The same while skimming. */
static bool skim_block_op(struct job *job, struct section_reader *section, enum op op,
                          uint64_t distance, struct event *event)
{
    struct replay *replay = section->replay;
    struct process *ledger = &replay->process.ledger;
    const struct block *made = &event->made;

    if (op != OP_FREE && !can_make(ledger, made))
        return false;
    if (!replay->young_sizes)
        replay->young_sizes = must_calloc(YOUNG_BLOCKS, sizeof(uint16_t));
    event->kind = op == OP_FREE ? EVENT_FREE : op_frees(op) ? EVENT_REPLACE : EVENT_ALLOC;
    if (op_frees(op))
        skim_free(replay, distance, &event->freed);
    if (op == OP_FREE)
        return true;
    ledger_make(job, ledger, &event->made, section->time_us);
    note_young(replay, made->id, is_small_host_block(made) ? made->size : 0);
    if (!is_small_host_block(made))
        *live_add(&replay->process.blocks, made->id) = *made;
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

    FOR_EACH_LIVE(block, &process->blocks) {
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
    live_clear(&process->blocks);
    free(replay->young_sizes);
    replay->young_sizes = NULL;
    process->holders.list.count = 0;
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
    process->job = context->job;
    process->wrapped = !fresh && context->after_wrap;
    process->damaged = !fresh && !context->after_wrap;
    process->blocks_known = fresh;
    if (fresh)
        replay->mode = REPLAY_IN_STEP;
}

static bool can_follow(const struct replay_context *context, const struct replay *replay,
                       const struct process *state)
{
    struct process ledger = replay->process.ledger;

    if (replay->process.has_callers_steps)
        ledger.step_count = 0;
    return process_can_follow(state, &ledger) &&
           (replay->mode != REPLAY_IN_STEP || context->skims || same_totals(state, &ledger));
}

static void apply_state(struct replay_context *context, struct replay *replay, struct cursor *note)
{
    struct process *ledger = &replay->process.ledger;
    struct process state = {0};
    size_t note_size = (size_t)(note->end - note->at);
    enum state_role role = (enum state_role)get_at_most(note, STATE_FINAL);

    get_process(note, context->job, &state);
    if (!note->failed && !can_follow(context, replay, &state))
        cursor_fail(note);
    if (note->failed) {
        process_clear(&state);
        return;
    }
    replay->owes_end = role == STATE_FINAL;
    if (replay->mode == REPLAY_IN_STEP) {
        ledger->status = state.status;
        ledger->resident = state.resident;
        process_clear(&state);
        return;
    }
    adopt_state(context, replay, &state);
    if (cursor_has_more(note))
        get_holders(note, ledger, &replay->process.stacks, &replay->process.holders);
    if (!replay->begun)
        begin_process(context, replay, note_size);
    if (replay->mode == REPLAY_LOST && role == STATE_CHECKPOINT) {
        replay->mode = REPLAY_RESTORING;
        if (!replay->blocks_awaited)
            finish_restoring(replay, note);
    }
}

static void apply_blocks(struct replay *replay, struct cursor *note, struct cursor *origins)
{
    struct replayed_process *process = &replay->process;

    for (struct block previous = {0}; cursor_has_more(note);) {
        struct block block = get_block(note, &process->ledger, &previous);

        if (cursor_has_more(origins))
            block.origin = get_origin(origins, &process->stacks);
        if (note->failed || live_find(&process->blocks, block.id) || !replay->blocks_awaited--) {
            cursor_fail(note);
            return;
        }
        *live_add(&process->blocks, block.id) = block;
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

static bool apply_placement(struct replayed_process *process, struct cursor *note,
                            struct event *event)
{
    struct block *block = block_at_distance(process, get_varint(note));
    uint64_t address = get_varint(note);

    if (!block || note->failed || !(block->traits & BLOCK_HAS_HANDLE))
        return cursor_fail(note);
    block->address = address;
    event->kind = EVENT_PLACE;
    event->made = *block;
    return true;
}

static bool apply_gauge(struct process *ledger, struct cursor *note, struct event *event)
{
    uint16_t space = (uint16_t)get_at_most(note, ledger->spaces.count - 1);
    uint64_t gauge = get_varint(note);
    uint64_t bytes = get_varint(note);

    if (note->failed || gauge >= GAUGE_COUNT)
        return false;
    space_set_gauge(&ledger->spaces.items[space], (enum gauge)gauge, bytes);
    event->kind = EVENT_GAUGE;
    event->made = (struct block){.space = space};
    event->gauge = (enum gauge)gauge;
    return true;
}

static bool apply_event_note(struct replay_context *context, struct section_reader *section,
                             uint64_t op, struct cursor *note, struct event *event)
{
    struct process *ledger = &section->replay->process.ledger;

    switch (op) {
    case NOTE_PLACE:
        return apply_placement(&section->replay->process, note, event);
    case NOTE_GAUGE:
        return apply_gauge(ledger, note, event);
    case NOTE_NOTICE:
        context->description_bytes += (size_t)(note->end - note->at);
        get_notice(note, ledger);
        return false;
    case NOTE_GPU_MARK:
        section->gpu_mark = get_varint(note);
        return false;
    case NOTE_GPU_REACHED:
        section->gpu_mark = get_varint(note);
        event->gpu_us = get_at_most(note, INT64_MAX);
        event->kind = EVENT_GPU_REACHED;
        return true;
    case NOTE_SPACE:
        context->description_bytes += (size_t)(note->end - note->at) + sizeof(struct space);
        get_space_name(note, context->job, ledger);
        return false;
    case NOTE_FAILURE:
        event->kind = EVENT_FAILURE;
        event->made =
            (struct block){.space = (uint16_t)get_at_most(note, ledger->spaces.count - 1)};
        event->made.size = get_varint(note);
        if (cursor_has_more(note))
            event->made.origin = get_origin(note, &section->replay->process.stacks);
        ledger->spaces.items[event->made.space].failures++;
        return true;
    case NOTE_RESIDENT:
        get_resident_state(note, &ledger->resident);
        return false;
    case NOTE_JOB_PSS:
        event->kind = EVENT_JOB_PSS;
        event->made = (struct block){.size = get_at_most(note, INT64_MAX)};
        return context->gives_job_pss;
    case NOTE_UPDATE:
        ledger_update(ledger, get_varint(note) & 1);
        event->kind = EVENT_UPDATE;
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

/* A process that is out of step may have missed some, and gets them all from a checkpoint. */
static void apply_definitions(struct replay *replay, uint64_t op, struct cursor *note)
{
    struct stack_table *stacks = &replay->process.stacks;

    if (!(op == NOTE_TEXTS ? get_stack_texts : get_stack_nodes)(note, stacks) &&
        replay->mode == REPLAY_IN_STEP)
        cursor_fail(note);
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
        apply_blocks(replay, &note, &section->origins);
    else if (op == NOTE_ORIGINS)
        section->origins = note;
    else if (op == NOTE_TEXTS || op == NOTE_FRAMES)
        apply_definitions(replay, op, &note);
    else if (replay->mode == REPLAY_IN_STEP)
        filled = apply_event_note(context, section, op, &note, event);
    return note.failed ? abandon(context, section) : filled;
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

    /* A process that is out of step still uses up its columns, for a checkpoint later on. */
    uint64_t distance = 0;
    if (!read_fields(section, (enum op)op, &distance, &event->made) ||
        section->replay->mode == REPLAY_RESTORING)
        return abandon(context, section);
    if (section->replay->mode != REPLAY_IN_STEP)
        return false;
    return (context->skims ? skim_block_op(context->job, section, (enum op)op, distance, event)
                           : apply_block_op(context->job, section, (enum op)op, distance, event)) ||
           abandon(context, section);
}
