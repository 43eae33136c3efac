/* Follows each framework's pool, and keeps the blocks of its peak with their roles. When the
 * process ends, it makes the tables of modules and tensors, and tells the phase of the peak and of
 * each failure. */

#include <stdlib.h>

#include "analysis/tensors/inferred.h"
#include "base/affixes.h"
#include "base/amounts.h"

struct pool_tracker {
    bool is_pool;
    uint64_t peak_last_block; /* identifies the peak that `at_peak` belongs to */
    struct peak_tensors at_peak;
    enum run_phase peak_phase;
    bool peak_is_gone; /* it was reached among missing events */
    struct role_evidence evidence;
};

/* Counts the forward passes within generate(). Between two of them, generate() itself allocates
 * tensors to choose the next token. */
struct token_counter {
    bool is_generating, in_model;
    uint32_t caller; /* the module that called generate(), which is usually none */
    struct map passes;
    uint64_t tokens;
};

/* An encoder runs once for all tokens, so passes are counted by the module that they begin in. */
struct pass_count {
    uint64_t module_plus_1, passes;
};

struct tensor_tracker {
    ARRAY(struct pool_tracker) pools; /* by the ledger's index of spaces */
    struct tensor_facts facts;
    struct token_counter tokens;
};

/* Returns NULL unless the space is a framework's pool. If the pool has reached a new peak, the
 * blocks noted for the old one are dropped. */
static struct pool_tracker *pool_at(struct tensor_tracker *tracker,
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
        pool->at_peak.list.count = 0;
        pool->peak_phase = PHASE_UNKNOWN;
        pool->peak_is_gone = false;
    }
    return pool;
}

static struct pool_tracker *pool_of(struct tensor_tracker *tracker,
                                    const struct process_context *context,
                                    const struct block *block)
{
    bool is_counted = block->space != HOST_SPACE && block->size >= context->now->scope->min_size;

    return is_counted ? pool_at(tracker, context, block->space) : NULL;
}

static unsigned purpose_at(struct tensor_tracker *tracker, const struct process_context *context,
                           struct origin origin)
{
    return purpose_of(&tracker->facts.purposes, &context->process->stacks, origin.stack);
}

/* ---- Phases */

/* The phase in which a tensor is being allocated now. */
static enum run_phase phase_now(const struct tensor_tracker *tracker,
                                const struct process_context *context, struct origin origin)
{
    enum phase_fact fact = label_of(&context->process->stacks, origin.label).phase;

    if (context->step_info->evaluating && fact != PHASE_FACT_GENERATION)
        return PHASE_EVALUATION;
    if (!fact && !tracker->facts.first_work_block && !context->now->steps->in_step)
        return PHASE_SETUP;
    return run_phase_of(fact, false);
}

/* A checkpoint does not tell which block came last. But the temporaries of a phase exist only while
 * it lasts, and those of a later phase only after those of an earlier one. */
static enum run_phase phase_by_temporaries(const struct pool_tracker *pool,
                                           const struct stack_table *stacks, bool is_evaluation)
{
    static const enum phase_fact latest_first[] = {PHASE_FACT_OPTIMIZER, PHASE_FACT_BACKWARD,
                                                   PHASE_FACT_FORWARD, PHASE_FACT_GENERATION,
                                                   PHASE_FACT_INFERENCE};
    unsigned seen = 0;

    for (size_t i = 0; i < pool->at_peak.list.count; i++) {
        const struct tensor_life *life = &pool->at_peak.list.items[i].life;
        struct block_label label = label_of(stacks, life->origin.label);

        if (!label.role && !life->updates)
            seen |= 1U << label.phase;
    }
    for (size_t i = 0; i < COUNT_OF(latest_first); i++) {
        if (seen >> latest_first[i] & 1)
            return run_phase_of(latest_first[i], is_evaluation);
    }
    return PHASE_UNKNOWN;
}

static void count_tokens(struct token_counter *counter, struct block_label label)
{
    if (label.phase != PHASE_FACT_GENERATION) {
        counter->is_generating = false;
        return;
    }
    if (!counter->is_generating)
        counter->caller = label.module;

    bool in_model = label.module && label.module != counter->caller;
    if (in_model && !counter->in_model) {
        raise_to(&counter->tokens,
                 ++MAP_INSERT(struct pass_count, &counter->passes, label.module + 1ULL)->passes);
    }
    counter->in_model = in_model;
    counter->is_generating = true;
}

static enum activity activity_of(const struct tensor_facts *facts, const struct process *ledger)
{
    if (!facts->phases)
        return ACTIVITY_UNKNOWN;
    if (ledger->updates.iterations || facts->phases >> PHASE_FACT_BACKWARD & 1)
        return ACTIVITY_TRAINING;
    if (facts->phases >> PHASE_FACT_GENERATION & 1)
        return ACTIVITY_GENERATION;
    return facts->phases >> PHASE_FACT_FORWARD & 1 ? ACTIVITY_FORWARD : ACTIVITY_INFERENCE;
}

/* ---- The blocks of the peak */

static void note_made(struct tensor_tracker *tracker, const struct process_context *context,
                      const struct block *block, bool is_new)
{
    struct pool_tracker *pool = pool_of(tracker, context, block);

    if (is_new && block->origin.label)
        count_tokens(&tracker->tokens, label_of(&context->process->stacks, block->origin.label));
    if (!pool)
        return;
    if (is_new && block->id == pool->peak_last_block)
        pool->peak_phase = phase_now(tracker, context, block->origin);
    evidence_note_made(&pool->evidence, block->size, purpose_at(tracker, context, block->origin));
}

static void add_to_peak(struct tensor_tracker *tracker, const struct process_context *context,
                        struct pool_tracker *pool, struct tensor_life life)
{
    ARRAY_PUSH(pool->at_peak.list,
               (struct peak_tensor){
                   .life = life,
                   .judged = role_by_facts(&tracker->facts, context, &life),
                   .purpose = (uint16_t)purpose_at(tracker, context, life.origin),
               });
}

/* Call this when a block is freed, and for each block that is live at the end. */
static void note_lifetime(struct tensor_tracker *tracker, const struct process_context *context,
                          const struct block *block, bool is_freed)
{
    struct pool_tracker *pool = pool_of(tracker, context, block);

    if (pool && is_freed)
        evidence_note_freed(&pool->evidence, block->size,
                            purpose_at(tracker, context, block->origin));
    if (pool && block->id <= pool->peak_last_block)
        add_to_peak(tracker, context, pool, life_of(&tracker->facts, context, block, is_freed));
}

/* After missing events, the checkpoint's record of each peak replaces what the events gave. */
static void take_holders(struct tensor_tracker *tracker, const struct process_context *context)
{
    const struct holders *holders = &context->process->holders;

    if (!scope_is_whole(context->now->scope))
        return;
    for (size_t i = 0; i < context->space_count; i++) {
        struct pool_tracker *pool = pool_at(tracker, context, i);

        if (pool &&
            pool->peak_last_block == context->process->ledger.spaces.items[i].peak.last_block) {
            pool->at_peak.list.count = 0;
            pool->peak_is_gone = !pool->peak_phase;
        }
    }
    for (size_t i = 0; i < holders->list.count; i++) {
        const struct holder *holder = &holders->list.items[i];
        struct pool_tracker *pool = pool_at(tracker, context, holder->space);

        if (!pool || holder->peak_last_block != pool->peak_last_block || !holder->blocks.count)
            continue;

        /* A holder does not tell when it was allocated, so it is taken to be as young as its peak.
         */
        bool in_step = context->spaces[holder->space].model.peak.step != NO_STEP;
        add_to_peak(tracker, context, pool,
                    (struct tensor_life){.blocks = holder->blocks,
                                         .origin = holder->origin,
                                         .updates = holder->updates,
                                         .is_freed = holder->is_freed,
                                         .in_step = in_step});
    }
}

static void resume(struct tensor_tracker *tracker, const struct process_context *context)
{
    take_holders(tracker, context);
    for (size_t i = 0; i < tracker->pools.count; i++)
        evidence_forget_live(&tracker->pools.items[i].evidence);
    FOR_EACH_LIVE(block, &context->process->blocks)
        note_made(tracker, context, block, false);
}

static void *begin_process(void *job_state, const struct process_context *context)
{
    (void)job_state;
    (void)context;
    return must_calloc(1, sizeof(struct tensor_tracker));
}

static void on_event(void *state, const struct process_context *context, const struct event *event)
{
    struct tensor_tracker *tracker = state;

    facts_follow(&tracker->facts, context, event);
    if (event->kind == EVENT_FREE || event->kind == EVENT_REPLACE)
        note_lifetime(tracker, context, &event->freed, true);
    if (event->kind == EVENT_ALLOC || event->kind == EVENT_REPLACE)
        note_made(tracker, context, &event->made, true);
    if (event->kind == EVENT_RESUME)
        resume(tracker, context);
    for (size_t i = 0; event->kind == EVENT_UPDATE && i < tracker->pools.count; i++)
        evidence_note_update(&tracker->pools.items[i].evidence);
}

/* ---- The finished model */

/* The probe asks only PyTorch, so its facts do not cover TensorFlow in the same process. Nor do
 * they cover a peak that it never saw, as that of the CPU before the model moves to a GPU. */
static bool has_facts(const struct tensor_tracker *tracker, const struct pool_tracker *pool,
                      const struct space_model *space, const struct stack_table *stacks,
                      const struct mapped_shares *mapped)
{
    bool is_torch = starts_with(space->name, "torch:");
    bool is_seen = is_torch && mapped->bytes;

    for (size_t i = 0; !is_seen && i < pool->at_peak.list.count; i++) {
        struct block_label label = label_of(stacks, pool->at_peak.list.items[i].life.origin.label);

        is_seen = label.role || (is_torch && label.phase);
    }
    return is_seen && tracker->facts.has_parameters;
}

static enum run_phase phase_of_failure(const struct process_model *process,
                                       const struct failure *failure, enum phase_fact fact)
{
    const struct step_info *step_info = &process->step_info;

    if (fact && fact != PHASE_FACT_INFERENCE)
        return run_phase_of(fact, false);
    for (size_t i = 0; process->activity && i < step_info->evaluations.count; i++) {
        const struct evaluation *evaluation = &step_info->evaluations.items[i];

        if (evaluation->begin_us <= failure->time_us && failure->time_us <= evaluation->end_us)
            return PHASE_EVALUATION;
    }
    return run_phase_of(fact, false);
}

static void describe_failures(struct space_model *space, const struct table_sources *sources)
{
    for (size_t i = 0; i < space->failures.count; i++) {
        struct failure *failure = &space->failures.items[i];
        struct block_label label =
            label_of(&sources->context->process->stacks, failure->origin.label);

        failure->shape = text_in_model(sources, label.shape);
        failure->dtype = text_in_model(sources, label.dtype);
        failure->module = module_id_of(sources, label.module);
        failure->phase = phase_of_failure(sources->process, failure, label.phase);
    }
}

static struct model_numbers number_models(const struct tensor_tracker *tracker,
                                          const struct replayed_process *replayed,
                                          const struct process_model *process)
{
    const struct stack_table *stacks = &replayed->stacks;
    struct model_numbers models = {0};

    for (size_t i = 0; i < process->spaces.count; i++)
        models_find_callers(&models, stacks, &tracker->pools.items[i].at_peak);
    for (size_t i = 0; i < process->spaces.count; i++) {
        const struct peak_tensors *peak = &tracker->pools.items[i].at_peak;
        const struct space_model *space = &process->spaces.items[i];

        for (size_t j = 0; j < peak->list.count; j++)
            models_add(&models, stacks,
                       label_of(stacks, peak->list.items[j].life.origin.label).module);
        for (size_t j = 0; j < space->failures.count; j++)
            models_add(&models, stacks,
                       label_of(stacks, space->failures.items[j].origin.label).module);
    }
    for (size_t i = 0; i < replayed->ledger.mapped.count; i++)
        models_add(&models, stacks, replayed->ledger.mapped.items[i].module);
    models_sort(&models);
    return models;
}

static void finish_pool(struct tensor_tracker *tracker, const struct table_sources *sources,
                        size_t index, struct space_model *space)
{
    const struct process_context *context = sources->context;
    const struct stack_table *stacks = &context->process->stacks;
    struct pool_tracker *pool = &tracker->pools.items[index];
    struct mapped_shares mapped = mapped_parameters_of(&context->process->ledger, (uint16_t)index);
    enum activity activity = sources->process->activity;

    if (pool->peak_is_gone)
        pool->peak_phase = phase_by_temporaries(
            pool, stacks, activity == ACTIVITY_TRAINING && space->peak.step == NO_STEP);
    space->peak.phase = activity ? pool->peak_phase : PHASE_UNKNOWN;
    space->roles = (struct roles){.known = true,
                                  .inferred = !has_facts(tracker, pool, space, stacks, &mapped)};
    if (space->roles.inferred)
        roles_infer(&pool->at_peak, &pool->evidence, space, context);
    tables_make(space, sources, &pool->at_peak, &mapped);
    describe_failures(space, sources);
    free(mapped.list.items);
    free(pool->at_peak.list.items);
    evidence_clear(&pool->evidence);
}

static void end_process(void *state, const struct process_context *context,
                        struct process_model *process)
{
    struct tensor_tracker *tracker = state;

    if (!context->process->blocks_known)
        take_holders(tracker, context);
    FOR_EACH_LIVE(block, &context->process->blocks) {
        struct block stepped = stepped_block(context->now->steps, block);
        note_lifetime(tracker, context, &stepped, false);
    }
    for (size_t i = 0; i < process->spaces.count; i++)
        pool_at(tracker, context, i);
    facts_read_labels(&tracker->facts, context->process);
    process->activity = activity_of(&tracker->facts, &context->process->ledger);
    process->generated_tokens = tracker->tokens.tokens;

    struct table_sources sources = {context, process,
                                    number_models(tracker, context->process, process)};
    for (size_t i = 0; i < process->spaces.count; i++) {
        if (tracker->pools.items[i].is_pool)
            finish_pool(tracker, &sources, i, &process->spaces.items[i]);
    }
    free(sources.models.outermost.items);
    map_clear(&sources.models.callers);
    facts_clear(&tracker->facts);
    map_clear(&tracker->tokens.passes);
    free(tracker->pools.items);
    free(tracker);
}

const struct observer tensors_observer = {
    .begin = begin_process,
    .skips_heap_events = true,
    .event = on_event,
    .end = end_process,
};
