/* Follows each framework's pool, and gathers the evidence from which inferred.c gives each block of
 * its peak a role. */

#include <stdlib.h>

#include "analysis/core/observer.h"
#include "analysis/tensors/inferred.h"
#include "base/affixes.h"

#define ALLOCATOR_CALLS 3

struct pool_tracker {
    struct role_evidence evidence;
    uint64_t peak_last_block; /* identifies the peak that evidence.at_peak belongs to */
    bool is_pool;
};

struct role_tracker {
    ARRAY(struct pool_tracker) pools; /* by the ledger's index of spaces */
    struct purposes purposes;
};

/* Returns NULL unless the space is a framework's pool. If the pool has reached a new peak, the
 * blocks noted for the old one are dropped. */
static struct pool_tracker *pool_at(struct role_tracker *tracker,
                                    const struct process_context *context, size_t space)
{
    const struct process *ledger = &context->process->ledger;

    while (tracker->pools.count <= space) {
        enum space_kind kind = kind_of_space(ledger->spaces.items[tracker->pools.count].name);
        ARRAY_PUSH(tracker->pools, (struct pool_tracker){.is_pool = kind == SPACE_FRAMEWORK_POOL});
    }

    struct pool_tracker *pool = &tracker->pools.items[space];
    if (!pool->is_pool || space >= context->space_count)
        return NULL;
    if (pool->peak_last_block != context->spaces[space].peak_last_block) {
        pool->peak_last_block = context->spaces[space].peak_last_block;
        pool->evidence.at_peak.count = 0;
    }
    return pool;
}

static unsigned purpose_at(struct role_tracker *tracker, const struct process_context *context,
                           struct origin origin)
{
    return purpose_of(&tracker->purposes, &context->process->stacks, origin.stack);
}

/* TensorFlow's CPU allocator also serves the arenas of its graphs, which hold no tensors. */
static bool is_arena(const struct process_context *context, uint32_t stack)
{
    const struct stack_table *stacks = &context->process->stacks;
    struct site call;

    for (int calls = 0; stack_node(stacks, stack) && calls < ALLOCATOR_CALLS;
         stack = stack_node(stacks, stack)->parent) {
        if (!locate_frame(context->locator, context->process, stack, &call, 1))
            continue;
        if (call.function && strstr(call.function, "core::Arena::"))
            return true;
        calls++;
    }
    return false;
}

static void drop_arenas(struct role_evidence *evidence, const struct process_context *context)
{
    for (size_t i = 0; i < evidence->at_peak.count; i++) {
        struct peak_blocks *group = &evidence->at_peak.items[i];

        if (is_arena(context, group->stack))
            group->blocks.count = 0;
    }
}

static bool is_counted(const struct process_context *context, const struct block *block)
{
    return block->space != HOST_SPACE && block->size >= context->now->scope->min_size;
}

static void note_made(struct role_tracker *tracker, const struct process_context *context,
                      const struct block *block)
{
    struct pool_tracker *pool =
        is_counted(context, block) ? pool_at(tracker, context, block->space) : NULL;

    if (pool)
        evidence_note_made(&pool->evidence, block->size,
                           purpose_at(tracker, context, block->origin));
}

/* Call this when a block is freed, and for each block that is live at the end. */
static void note_lifetime(struct role_tracker *tracker, const struct process_context *context,
                          const struct block *block, bool is_freed)
{
    struct pool_tracker *pool =
        is_counted(context, block) ? pool_at(tracker, context, block->space) : NULL;
    const struct process *ledger = &context->process->ledger;

    if (!pool)
        return;
    unsigned purpose = purpose_at(tracker, context, block->origin);
    uint32_t begins = context->now->steps->step_count - block->steps_before;
    if (is_freed)
        evidence_note_freed(&pool->evidence, block->size, purpose);
    if (block->id > pool->peak_last_block)
        return;
    ARRAY_PUSH(pool->evidence.at_peak, (struct peak_blocks){
                                           .blocks = {1, block->size},
                                           .stack = block->origin.stack,
                                           .purpose = (uint16_t)purpose,
                                           .updates = updates_lived(ledger, block),
                                           .begins = (uint8_t)(begins < 2 ? begins : 2),
                                           .is_freed = is_freed,
                                       });
}

/* After missing events, the checkpoint's record of each peak replaces what the events gave. */
static void take_holders(struct role_tracker *tracker, const struct process_context *context)
{
    const struct holders *holders = &context->process->holders;

    for (size_t i = 0; i < context->space_count; i++) {
        struct pool_tracker *pool = pool_at(tracker, context, i);
        if (pool &&
            pool->peak_last_block == context->process->ledger.spaces.items[i].peak.last_block &&
            scope_is_whole(context->now->scope))
            pool->evidence.at_peak.count = 0;
    }
    for (size_t i = 0; scope_is_whole(context->now->scope) && i < holders->list.count; i++) {
        const struct holder *holder = &holders->list.items[i];
        struct pool_tracker *pool = pool_at(tracker, context, holder->space);

        if (!pool || holder->peak_last_block != pool->peak_last_block || !holder->blocks.count)
            continue;
        ARRAY_PUSH(pool->evidence.at_peak,
                   (struct peak_blocks){
                       .blocks = holder->blocks,
                       .stack = holder->origin.stack,
                       .purpose = (uint16_t)purpose_at(tracker, context, holder->origin),
                       .updates = holder->updates,
                       .is_freed = holder->is_freed,
                   });
    }
}

static void resume(struct role_tracker *tracker, const struct process_context *context)
{
    take_holders(tracker, context);
    for (size_t i = 0; i < tracker->pools.count; i++)
        evidence_forget_live(&tracker->pools.items[i].evidence);
    FOR_EACH_LIVE(block, &context->process->blocks)
        note_made(tracker, context, block);
}

static void *begin_process(void *job_state, const struct process_context *context)
{
    (void)job_state;
    (void)context;
    return must_calloc(1, sizeof(struct role_tracker));
}

static void on_event(void *state, const struct process_context *context, const struct event *event)
{
    struct role_tracker *tracker = state;

    if (event->kind == EVENT_FREE || event->kind == EVENT_REPLACE)
        note_lifetime(tracker, context, &event->freed, true);
    if (event->kind == EVENT_ALLOC || event->kind == EVENT_REPLACE)
        note_made(tracker, context, &event->made);
    if (event->kind == EVENT_RESUME)
        resume(tracker, context);
    for (size_t i = 0; event->kind == EVENT_UPDATE && i < tracker->pools.count; i++)
        evidence_note_update(&tracker->pools.items[i].evidence);
}

static void end_process(void *state, const struct process_context *context,
                        struct process_model *process)
{
    struct role_tracker *tracker = state;

    if (!context->process->blocks_known)
        take_holders(tracker, context);
    FOR_EACH_LIVE(block, &context->process->blocks) {
        struct block stepped = stepped_block(context->now->steps, block);
        note_lifetime(tracker, context, &stepped, false);
    }
    for (size_t i = 0; i < process->spaces.count; i++) {
        struct pool_tracker *pool = pool_at(tracker, context, i);

        if (!pool)
            continue;
        if (starts_with(process->spaces.items[i].name, "tf:"))
            drop_arenas(&pool->evidence, context);
        process->spaces.items[i].roles =
            roles_assign(&pool->evidence, &process->spaces.items[i], context->now->steps);
        evidence_clear(&pool->evidence);
    }
    purposes_clear(&tracker->purposes);
    free(tracker->pools.items);
    free(tracker);
}

const struct observer tensors_observer = {
    .begin = begin_process,
    .skips_heap_events = true,
    .event = on_event,
    .end = end_process,
};
