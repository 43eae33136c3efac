/* A state note holds a process's whole ledger. It begins or ends the process, or checks the
 * replayed ledger. A checkpoint's state, with the blocks that follow it, brings a process back into
 * sync. */
#include <stdlib.h>

#include "trace/replay.h"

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
    replay->mode = REPLAY_IN_SYNC;
    replay->resume_is_pending = true;
}

static void adopt_state(struct replay_context *context, struct replay *replay,
                        struct process *state)
{
    struct replayed_process *process = &replay->process;

    state->number = process->ledger.number;
    ledger_detach(context->job, &process->ledger);
    process_clear(&process->ledger);
    process->ledger = *state;
    late_ranks_apply(&context->late_ranks, &process->ledger);
    ledger_attach(context->job, &process->ledger);
    live_clear(&process->blocks);
    free(replay->skim);
    replay->skim = NULL;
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
    replay->begun = replay->begin_is_pending = true;
    process->job = context->job;
    process->wrapped = !fresh && context->after_wrap;
    process->damaged = !fresh && !context->after_wrap;
    process->blocks_known = fresh;
    if (fresh)
        replay->mode = REPLAY_IN_SYNC;
}

static bool can_follow(const struct replay_context *context, const struct replay *replay,
                       const struct process *state)
{
    const struct process *ledger = &replay->process.ledger;

    return process_can_follow(state, ledger) &&
           (replay->mode != REPLAY_IN_SYNC || context->skims || same_totals(state, ledger));
}

void replay_state(struct replay_context *context, struct replay *replay, struct cursor *note)
{
    struct process *ledger = &replay->process.ledger;
    struct process state = {0};
    size_t note_size = cursor_left(note);
    enum state_role role = (enum state_role)get_at_most(note, STATE_FINAL);

    get_process(note, context->job, &state);
    if (!note->failed && !can_follow(context, replay, &state))
        cursor_fail(note);
    if (note->failed) {
        process_clear(&state);
        return;
    }
    replay->end_is_pending = role == STATE_FINAL;
    if (replay->mode == REPLAY_IN_SYNC) {
        ledger->status = state.status;
        ledger->resident = state.resident;
        free(ledger->mapped.items);
        ledger->mapped = state.mapped;
        state.mapped.items = NULL;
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

void replay_blocks(struct replay *replay, struct cursor *note, struct cursor *origins)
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
