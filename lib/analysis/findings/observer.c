/* Marks the instants that a finding may be about, and hands them to the finders. */
#include <stdlib.h>

#include "analysis/findings/finder.h"
#include "analysis/findings/segment_holders.h"
#include "analysis/findings/training_steps.h"

enum phase {
    PHASE_OTHER,
    PHASE_FIRST_STEP,
    PHASE_LATER_STEP,
    PHASE_EVALUATION,
};

/* Each figure is the space's level at a mark. */
struct marked_space {
    struct holdings holdings;
    struct pins pins;
    uint64_t begin, early_begin, later_begin;
    uint64_t rising_peak, highest_peak, evaluation_peak;
    uint64_t deepest_drop;
};

struct watch {
    ARRAY(struct marked_space) spaces;
    enum phase phase;
    bool evaluating;
    uint64_t begins; /* of steps, since events were last missing */
};

static void *begin(void *shared, const struct process_context *context)
{
    (void)shared;
    (void)context;
    return must_calloc(1, sizeof(struct watch));
}

static void add_new_spaces(struct watch *watch, const struct process_context *context)
{
    while (watch->spaces.count < context->space_count)
        ARRAY_PUSH(watch->spaces, (struct marked_space){0});
}

static void count_block(struct watch *watch, const struct process_context *context,
                        const struct block *block, int sign)
{
    if (!block->origin.stack || block->size < context->now->scope->min_size)
        return;
    add_new_spaces(watch, context);

    struct marked_space *space = &watch->spaces.items[block->space];
    uint64_t level = context->spaces[block->space].live_bytes;
    holdings_count(&space->holdings, &context->process->stacks, block, sign);
    if (sign > 0 && watch->phase != PHASE_OTHER && level > space->rising_peak) {
        space->rising_peak = level;
        holdings_mark(&space->holdings, MARK_RISING_PEAK);
    }
}

static void file_peak(struct marked_space *space, enum phase phase)
{
    struct holdings *holdings = &space->holdings;

    if (phase == PHASE_FIRST_STEP) {
        holdings_copy_mark(holdings, MARK_FIRST_PEAK, MARK_RISING_PEAK);
    } else if (phase == PHASE_LATER_STEP && space->rising_peak > space->highest_peak) {
        space->highest_peak = space->rising_peak;
        holdings_copy_mark(holdings, MARK_ORDINARY_PEAK, MARK_HIGHEST_PEAK);
        holdings_copy_mark(holdings, MARK_HIGHEST_PEAK, MARK_RISING_PEAK);
    } else if (phase == PHASE_LATER_STEP && space->rising_peak < space->highest_peak) {
        holdings_copy_mark(holdings, MARK_ORDINARY_PEAK, MARK_RISING_PEAK);
    } else if (phase == PHASE_EVALUATION && space->rising_peak > space->evaluation_peak) {
        space->evaluation_peak = space->rising_peak;
        holdings_copy_mark(holdings, MARK_EVALUATION_PEAK, MARK_RISING_PEAK);
    }
}

static void enter_phase(struct watch *watch, const struct process_context *context,
                        enum phase phase)
{
    add_new_spaces(watch, context);
    for (size_t i = 0; i < watch->spaces.count; i++) {
        struct marked_space *space = &watch->spaces.items[i];
        file_peak(space, watch->phase);
        space->rising_peak = context->spaces[i].live_bytes;
        holdings_mark(&space->holdings, MARK_RISING_PEAK);
    }
    watch->phase = phase;
}

static enum phase phase_at(const struct watch *watch, const struct moment *now)
{
    if (!now->in_scope)
        return PHASE_OTHER;
    if (watch->evaluating)
        return PHASE_EVALUATION;
    if (!now->steps->in_step)
        return PHASE_OTHER;
    return watch->begins == 1 ? PHASE_FIRST_STEP : PHASE_LATER_STEP;
}

/* `count` is of the begins so far, with this one. */
static void mark_begin(struct marked_space *space, uint64_t level, uint64_t count)
{
    struct holdings *holdings = &space->holdings;
    bool is_deepest = excess_of(space->begin, level) > space->deepest_drop;

    if (is_deepest)
        holdings_copy_mark(holdings, MARK_BEFORE_DROP, MARK_BEGIN);
    holdings_mark(holdings, MARK_BEGIN);
    if (is_deepest) {
        space->deepest_drop = space->begin - level;
        holdings_copy_mark(holdings, MARK_AFTER_DROP, MARK_BEGIN);
    }
    space->begin = level;
    if ((count & (count - 1)) == 0) {
        space->early_begin = space->later_begin;
        space->later_begin = level;
        holdings_copy_mark(holdings, MARK_EARLY_BEGIN, MARK_LATER_BEGIN);
        holdings_copy_mark(holdings, MARK_LATER_BEGIN, MARK_BEGIN);
    }
}

static void begin_step(struct watch *watch, const struct process_context *context)
{
    add_new_spaces(watch, context);
    watch->begins++;
    for (size_t i = 0; i < watch->spaces.count; i++)
        mark_begin(&watch->spaces.items[i], context->spaces[i].live_bytes, watch->begins);
}

static void forget(struct watch *watch)
{
    for (size_t i = 0; i < watch->spaces.count; i++) {
        holdings_clear(&watch->spaces.items[i].holdings);
        pins_clear(&watch->spaces.items[i].pins);
    }
    free(watch->spaces.items);
    *watch = (struct watch){0};
}

static void take_device_event(struct watch *watch, const struct process_context *context,
                              const struct event *event)
{
    if (event->made.space >= context->space_count || !context->now->in_scope ||
        !is_pool(context->spaces[event->made.space].model.kind))
        return;
    add_new_spaces(watch, context);
    pins_look(&watch->spaces.items[event->made.space].pins, context, event);
}

static void take_event(void *state, const struct process_context *context,
                       const struct event *event)
{
    struct watch *watch = state;
    bool evaluating = stepping_of(context)->evaluating;
    bool is_boundary = evaluating != watch->evaluating;

    watch->evaluating = evaluating;
    if (event->kind == EVENT_RESUME) {
        forget(watch);
        FOR_EACH_LIVE(block, &context->process->blocks)
            count_block(watch, context, block, 1);
        return;
    }
    if (event->kind == EVENT_STEP_BEGIN && context->now->in_scope && !evaluating)
        begin_step(watch, context);
    if (event->kind == EVENT_FREE || event->kind == EVENT_REPLACE)
        count_block(watch, context, &event->freed, -1);
    if (is_boundary || event->kind == EVENT_STEP_BEGIN || event->kind == EVENT_STEP_END)
        enter_phase(watch, context, phase_at(watch, context->now));
    if (event->kind == EVENT_ALLOC || event->kind == EVENT_REPLACE)
        count_block(watch, context, &event->made, 1);
    if ((event->kind == EVENT_ALLOC || event->kind == EVENT_FAILURE) &&
        event->made.space != HOST_SPACE)
        take_device_event(watch, context, event);
}

static struct evidence evidence_on(const struct marked_space *marked,
                                   const struct space_model *space,
                                   const struct process_context *context,
                                   struct process_model *process)
{
    return (struct evidence){
        .context = context,
        .process = process,
        .space = space,
        .training = training_of(context->model, process, space),
        .holdings = &marked->holdings,
        .pins = &marked->pins,
        .early_begin_bytes = marked->early_begin,
        .latest_begin_bytes = marked->begin,
    };
}

static void end(void *state, const struct process_context *context, struct process_model *process)
{
    struct watch *watch = state;
    ARRAY(struct evidence) all = {0};

    /* What follows a loop that ran to its end is no step's peak. */
    if (watch->phase == PHASE_LATER_STEP && ended_well(process))
        watch->phase = PHASE_OTHER;
    enter_phase(watch, context, PHASE_OTHER);
    for (int pools = 1; pools >= 0; pools--) {
        for (size_t i = 0; i < process->spaces.count; i++) {
            const struct space_model *space = &process->spaces.items[i];
            if (is_pool(space->kind) == pools && !is_reservation(space->name))
                ARRAY_PUSH(all, evidence_on(&watch->spaces.items[i], space, context, process));
        }
    }
    run_finders(all.items, all.count);
    for (size_t i = 0; i < all.count; i++)
        free(all.items[i].training.steps.items);
    free(all.items);
    forget(watch);
    free(watch);
}

static void close_job(void *shared, const struct trace_outcome *outcome, struct model *model)
{
    (void)shared;
    (void)outcome;
    run_job_finders(model);
}

const struct observer findings_observer = {
    .begin = begin,
    .skips_small = observer_always_skips,
    .event = take_event,
    .end = end,
    .close = close_job,
};
