#include "steps/pacer.h"

#include <stdlib.h>

#include "base/sorting.h"
#include "steps/purpose.h"

/* ---- A checkpoint knows nothing of planned steps, so they are put back after each. */

static uint32_t steps_before_block(const struct pacer *pacer, uint64_t id)
{
    return (uint32_t)count_below(pacer->last_blocks.items, pacer->last_blocks.count, id);
}

static void restore_counted_steps(const struct pacer *pacer, struct replayed_process *process)
{
    struct process *ledger = &process->ledger;

    ledger->step_count = (uint32_t)pacer->last_blocks.count;
    FOR_EACH_LIVE(block, &process->blocks) {
        block->steps_before = steps_before_block(pacer, block->id);
        block->in_step = block->steps_before && block->steps_before < ledger->step_count;
    }
    for (size_t i = 0; i < ledger->spaces.count; i++) {
        struct peak *peak = &ledger->spaces.items[i].peak;
        uint32_t steps = steps_before_block(pacer, peak->last_block);

        peak->step = steps && steps < ledger->step_count ? (int64_t)steps - 1 : NO_STEP;
    }
}

/* Rounds do not tell training from set-up and evaluation, but the peak's short-lived blocks do. */
static void restore_peak(const struct step_plan *plan, struct replayed_process *process,
                         uint16_t space, struct purposes *purposes)
{
    struct peak *peak = &process->ledger.spaces.items[space].peak;
    uint64_t freed[3] = {0}, training = 0, inference = 0;

    for (size_t i = 0; i < process->holders.list.count; i++) {
        const struct holder *holder = &process->holders.list.items[i];
        unsigned purpose = purpose_of(purposes, &process->stacks, holder->origin.stack);

        if (holder->space != space || !holder->is_freed)
            continue;
        freed[holder->updates] += holder->blocks.bytes;
        if (!holder->updates && (purpose & (PURPOSE_MODEL | PURPOSE_BACKWARD | PURPOSE_UPDATE)))
            *(is_inference(purpose) ? &inference : &training) += holder->blocks.bytes;
    }
    if (freed[0] + freed[1] + freed[2] == peak->freed_bytes[0])
        memcpy(peak->freed_bytes, freed, sizeof(freed));

    bool trains = training || (peak->iterations && !inference);
    peak->step =
        trains && peak->iterations < plan->step_count ? (int64_t)peak->iterations : NO_STEP;
}

static void restore_iterations(const struct step_plan *plan, struct replayed_process *process)
{
    struct process *ledger = &process->ledger;
    uint64_t iterations = ledger->updates.iterations;
    struct purposes purposes = {0};

    ledger->in_step = iterations && iterations < plan->step_count;
    ledger->step_count = (uint32_t)iterations + ledger->in_step;
    FOR_EACH_LIVE(block, &process->blocks) {
        unsigned lived = updates_lived(ledger, block);
        uint64_t steps = lived < 2 ? iterations + 1 - lived : 0;

        block->in_step = steps > 1 && steps <= ledger->step_count;
        block->steps_before = steps < ledger->step_count ? (uint32_t)steps : ledger->step_count;
    }
    for (size_t i = 0; i < ledger->spaces.count; i++)
        restore_peak(plan, process, (uint16_t)i, &purposes);
    purposes_clear(&purposes);
}

/* ---- Following the plan */

void pacer_count(struct pacer *pacer, const struct event *event)
{
    const struct step_plan *plan = pacer->plan;
    struct replayed_process *process = event->process;

    pacer->position += plan->event_group == EVENT_GROUP_ALL ||
                       event_group_of(&pacer->event_groups, event) == plan->event_group;
    process->has_callers_steps = true;
    if (event->kind != EVENT_RESUME && (event->kind != EVENT_PROCESS_END || process->blocks_known))
        return;
    if (plan->source == STEPS_OPTIMIZER)
        restore_iterations(plan, process);
    else
        restore_counted_steps(pacer, process);
}

bool pacer_apply(struct pacer *pacer, const struct boundary *boundary, struct process *ledger,
                 enum event_kind *kind)
{
    bool was_in_step = ledger->in_step;

    ledger->in_step = boundary->kind == BOUNDARY_STEP;
    *kind = ledger->in_step ? EVENT_STEP_BEGIN : EVENT_STEP_END;
    if (!ledger->in_step)
        return was_in_step;
    ledger->step_count = boundary->step + 1;
    if (pacer->plan->source != STEPS_OPTIMIZER)
        ARRAY_PUSH(pacer->last_blocks, ledger->last_block);
    return true;
}

void pacer_free(struct pacer *pacer)
{
    free(pacer->event_groups.by_space.items);
    free(pacer->last_blocks.items);
    free(pacer);
}
