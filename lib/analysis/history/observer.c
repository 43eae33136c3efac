#include "model/history.h"

#include <stdlib.h>

#include "analysis/history/step_samples.h"

#define RUN_SLICES 2048
/* A build may start 100,000 processes. Past this many levels, minor ones get coarse timelines. */
#define LEVELS_PER_JOB (1 << 20)
#define COARSE_SLICES 32
#define LIFETIME_DIGITS_LIMIT 1000

struct job_history {
    size_t levels;
};

struct followed_space {
    struct recorder recorder;
    uint64_t live_bytes;
    struct size_counts sizes, lifetimes;
};

/* A block whose class was still open when it was freed. */
struct unsettled {
    uint64_t id, freed_at;
};

struct follower {
    struct job_history *job;
    struct instant now;        /* the latest event that it has seen */
    bool has_begun, has_ended; /* the stretch of time that the scope covers */
    uint64_t begin_us, end_us;
    ARRAY(struct followed_space) spaces;
    ARRAY(struct blank) blanks;
    struct map unsettled;
    uint64_t just_classified; /* the block that the event at hand frees, if it has its class */
    struct samples samples;
};

static void *open_job(const struct request *request, struct model *model)
{
    (void)model;
    return request->wants_history ? must_calloc(1, sizeof(struct job_history)) : NULL;
}

static void *begin(void *job, const struct process_context *context)
{
    if (!job)
        return NULL;
    struct follower *follower = must_calloc(1, sizeof(*follower));
    follower->job = job;
    follower->now.time_us = follower->begin_us = context->now->time_us;
    follower->has_begun = !context->now->scope->some_steps && !context->process->wrapped;
    return follower;
}

static struct followed_space *space_at(struct follower *follower, size_t index)
{
    while (follower->spaces.count <= index)
        ARRAY_PUSH(follower->spaces, (struct followed_space){.recorder.slices = RUN_SLICES});
    return &follower->spaces.items[index];
}

/* A space that appears later was empty when the timeline began. */
static void start_recorder(const struct follower *follower, struct recorder *recorder)
{
    recorder->begin_us = follower->begin_us;
    recorder_add(recorder, (struct instant){.time_us = follower->begin_us}, 0);
}

static void add_level(struct follower *follower, size_t index, uint64_t bytes)
{
    struct followed_space *space = space_at(follower, index);

    space->live_bytes = bytes;
    if (!follower->has_begun || follower->has_ended)
        return;
    if (!space->recorder.levels.count)
        start_recorder(follower, &space->recorder);
    recorder_add(&space->recorder, follower->now, bytes);
    samples_add_level(&follower->samples, (uint16_t)index, follower->now, bytes);
}

static void begin_timelines(struct follower *follower, const struct process_context *context)
{
    follower->has_begun = true;
    follower->begin_us = follower->now.time_us;
    for (size_t i = 0; i < context->space_count; i++) {
        struct followed_space *space = space_at(follower, i);
        space->recorder.begin_us = follower->begin_us;
        space->live_bytes = context->spaces[i].live_bytes;
        recorder_add(&space->recorder, follower->now, space->live_bytes);
    }
}

/* The timelines run from the scope's first step to its last, and also between those. */
static void follow_scope(struct follower *follower, const struct process_context *context)
{
    const struct moment *now = context->now;

    if (!follower->has_begun && now->in_scope)
        begin_timelines(follower, context);
    if (follower->has_begun && !follower->has_ended && !now->in_scope &&
        now->ledger->step_count >= now->scope->end_step) {
        follower->has_ended = true;
        follower->end_us = now->time_us;
    }
}

static void note_free(struct follower *follower, const struct block *block, uint64_t min_size)
{
    if (block->id != follower->just_classified && block->size >= min_size)
        MAP_INSERT(struct unsettled, &follower->unsettled, block->id)->freed_at =
            follower->now.serial;
}

static void follow_level(struct follower *follower, const struct process_context *context,
                         const struct event *event)
{
    uint16_t index = event->kind == EVENT_FREE ? event->freed.space : event->made.space;
    bool replaces = event->kind == EVENT_REPLACE;

    if (event->kind != EVENT_ALLOC)
        note_free(follower, &event->freed, context->now->scope->min_size);
    if (index >= context->space_count || (replaces && (event->made.traits & BLOCK_FIRST_PIECE)))
        return;
    uint64_t bytes = context->spaces[index].live_bytes;
    if (replaces || bytes != space_at(follower, index)->live_bytes)
        add_level(follower, index, bytes);
}

static void add_blank(struct follower *follower, uint64_t begin_us, uint64_t end_us)
{
    if (follower->has_begun && !follower->has_ended && end_us > begin_us)
        ARRAY_PUSH(follower->blanks, (struct blank){begin_us, end_us});
}

static void resume(struct follower *follower, const struct process_context *context,
                   struct instant before)
{
    bool had_begun = follower->has_begun;

    samples_end_step(&follower->samples, before);
    add_blank(follower, before.time_us, follower->now.time_us);
    follow_scope(follower, context);
    for (size_t i = 0; had_begun && i < context->space_count; i++)
        add_level(follower, i, context->spaces[i].live_bytes);
}

static void follow_event(void *state, const struct process_context *context,
                         const struct event *event)
{
    struct follower *follower = state;
    struct instant before = follower->now;

    follower->now =
        (struct instant){event->time_us, before.serial + 1, context->now->ledger->last_block};
    switch (event->kind) {
    case EVENT_ALLOC:
    case EVENT_FREE:
    case EVENT_REPLACE:
        follow_level(follower, context, event);
        break;
    case EVENT_STEP_BEGIN:
    case EVENT_STEP_END:
        samples_end_step(&follower->samples, follower->now);
        follow_scope(follower, context);
        if (event->kind == EVENT_STEP_BEGIN && context->now->in_scope)
            samples_begin_step(&follower->samples, context, event->text, follower->now);
        break;
    case EVENT_RESUME:
        resume(follower, context, before);
        break;
    default:
        break;
    }
}

/* The trackers take an event before the observers do, so a block that is settled by its free is
 * freed by the next event. */
static uint64_t serial_of_free(struct follower *follower, const struct block *block)
{
    struct unsettled *earlier = MAP_FIND(struct unsettled, &follower->unsettled, block->id);

    if (!earlier) {
        follower->just_classified = block->id;
        return follower->now.serial + 1;
    }
    uint64_t serial = earlier->freed_at;
    MAP_REMOVE(&follower->unsettled, earlier);
    return serial;
}

static uint64_t rounded_up(uint64_t lifetime_us)
{
    uint64_t unit = 1;

    for (; lifetime_us >= LIFETIME_DIGITS_LIMIT; unit *= 10)
        lifetime_us = lifetime_us / 10 + (lifetime_us % 10 != 0);
    return lifetime_us * unit;
}

static void settle(void *state, const struct process_context *context,
                   const struct classified_block *classified)
{
    struct follower *follower = state;
    const struct block *block = classified->block;
    struct followed_space *space = space_at(follower, block->space);
    uint64_t freed_at = classified->is_freed ? serial_of_free(follower, block) : STILL_LIVE;

    recorder_settle(&space->recorder, block, classified->class_id, freed_at);
    samples_settle(&follower->samples, classified, freed_at);
    if (!scope_has_step(context->now->scope, birth_step_of(block)))
        return;
    sizes_add(&space->sizes, block->size, classified->class_id);
    if (classified->is_freed)
        sizes_add(&space->lifetimes, rounded_up(classified->end_us - block->born_us),
                  classified->class_id);
}

static void make_curves(struct followed_space *space, struct history *history)
{
    size_t count;
    struct size_count *sorted = sizes_take(&space->sizes, &count);

    for (enum curve curve = 0; curve < CURVE_COUNT; curve++)
        history->curves_by_bytes[curve] = sizes_curve(sorted, count, curve, true);
    free(sorted);
    sorted = sizes_take(&space->lifetimes, &count);
    history->lifetimes = sizes_curve(sorted, count, CURVE_ALL, false);
    free(sorted);
}

static struct history *history_of(struct follower *follower, size_t index, bool is_minor)
{
    struct history *history = must_calloc(1, sizeof(*history));
    struct followed_space *space = space_at(follower, index);

    if (follower->has_begun && !space->recorder.levels.count)
        start_recorder(follower, &space->recorder);
    if (is_minor && follower->job->levels > LEVELS_PER_JOB)
        space->recorder.slices = COARSE_SLICES;
    history->timeline = recorder_finish(&space->recorder, follower->end_us);
    follower->job->levels += history->timeline.levels.count;
    for (size_t i = 0; i < follower->blanks.count; i++)
        ARRAY_PUSH(history->blanks, follower->blanks.items[i]);
    samples_describe(&follower->samples, index, history);
    make_curves(space, history);
    return history;
}

static void end(void *state, const struct process_context *context, struct process_model *process)
{
    struct follower *follower = state;

    if (!context->process->blocks_known)
        add_blank(follower, follower->now.time_us, process->end_us);
    else
        follower->now.time_us = context->now->time_us;
    if (!follower->has_ended)
        follower->end_us = process->end_us;
    samples_end_step(&follower->samples, follower->now);
    samples_choose(&follower->samples, context->model, process);
    for (size_t i = 0; i < process->spaces.count; i++)
        process->spaces.items[i].history =
            history_of(follower, i, process->number > 1 && !process->step_count);
    samples_clear(&follower->samples);
    map_clear(&follower->unsettled);
    free(follower->blanks.items);
    free(follower->spaces.items);
    free(follower);
}

static void close_job(void *job, const struct trace_outcome *outcome, struct model *model)
{
    (void)outcome;
    (void)model;
    free(job);
}

const struct observer history_observer = {
    .open = open_job,
    .begin = begin,
    .event = follow_event,
    .classified = settle,
    .end = end,
    .close = close_job,
};
