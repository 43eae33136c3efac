#include "predict/profile.h"

#include <stdlib.h>

#include "model/resident.h"
#include "query/importance.h"
#include "run/read.h"
#include "steps/prescan.h"
#include "steps/stack_hashes.h"
#include "steps/stream.h"
#include "symbols/locator.h"

/* The set-up and the first two steps are kept apart, and all later steps count as one. How many
 * there are often depends on the batch size. */
#define DISTINCT_STEPS 3
#define STEP_BITS UINT64_C(3) /* the low bits of a key hold the step */
#define MOST_LEVELS_OF_SERIES 4096
#define MOST_LEVELS (1 << 20)
#define MOST_PROCESSES 64
/* The bytes that glibc adds to a block on average, for its header and rounding. Small runs are too
 * noisy to measure this. */
#define BLOCK_OVERHEAD 16

enum series_kind {
    SERIES_ALLOCATED = 1,
    SERIES_FREED,
    /* For blocks without a stack, a moment is a run of allocations up to the next free. */
    SERIES_STACKLESS,
};

struct process_reader {
    struct process_profile profile;
    const struct stepped_process *steps;
    struct stack_hashes contents;
    ARRAY(bool) follows; /* by space */
    uint64_t open_key;   /* of the series whose moment later stackless blocks belong to */
    bool is_rising;      /* the last stackless event made a block */
};

struct profile_pass {
    struct trial *trial;
    struct profile *profile;
    const struct model *model;
    const char *space;
    uint32_t trace;
    struct locator *locator;
};

static uint64_t mix(uint64_t hash, uint64_t more)
{
    uint64_t both[] = {hash, more};
    return hash_bytes(both, sizeof(both));
}

static uint64_t mix_text(uint64_t hash, const char *text)
{
    return mix(hash, text ? hash_bytes(text, strlen(text)) : 0);
}

/* Ids differ from run to run, so a stack is known by its content. */
static uint64_t fold_content(uint64_t outer, const struct frame *frame,
                             const struct stack_table *table)
{
    uint64_t hash =
        mix_text(mix_text(outer, stack_text(table, frame->name)), stack_text(table, frame->file));

    /* Generated code lies at another address each time. */
    return mix(hash, frame->file ? frame->number : 0);
}

static struct phase phase_of(const struct profile_pass *pass,
                             const struct replayed_process *process, uint32_t stack)
{
    struct phase phase = {.site = locate_site(pass->locator, process, stack)};
    const struct stack_table *table = &process->stacks;

    for (const struct stack_node *node = stack_node(table, stack);
         node && node->frame.kind == FRAME_OPERATOR; node = stack_node(table, node->parent)) {
        const char *name = stack_text(table, node->frame.name);

        if (name && !strpbrk(name, "# "))
            phase.operator_name = names_copy(&pass->profile->texts->names, name);
        if (node->frame.number & OPERATOR_BACKWARD)
            phase.stage = STAGE_BACKWARD;
        else if (node->frame.number & OPERATOR_IN_UPDATE)
            phase.stage = STAGE_UPDATE;
    }
    return phase;
}

static struct moment_series *series_for(struct process_reader *state, enum series_kind kind,
                                        uint64_t stack_hash)
{
    uint64_t step = least_of(state->steps->step_count, DISTINCT_STEPS);
    uint64_t key = (mix(stack_hash, kind) | 1) * (STEP_BITS + 1) + step;
    struct moment_series *series = MAP_INSERT(struct moment_series, &state->profile.series, key);

    if (!series->count && !series->made_count)
        series->phase = NO_PHASE;
    return series;
}

static void open_moment(struct profile *profile, struct moment_series *series)
{
    if (series->levels.count == series->count && series->count < MOST_LEVELS_OF_SERIES &&
        profile->level_count < MOST_LEVELS) {
        ARRAY_PUSH(series->levels, 0);
        profile->level_count++;
    }
    series->count++;
}

static void count_block(struct profile *profile, struct moment_series *series, uint64_t size)
{
    if (series->sizes.count == series->made_count && series->made_count < MOST_LEVELS_OF_SERIES &&
        profile->size_count < MOST_LEVELS) {
        ARRAY_PUSH(series->sizes, size);
        profile->size_count++;
    }
    series->made_bytes += size;
    series->made_count++;
}

static void raise_moment(struct moment_series *series, uint64_t level)
{
    if (level > series->highest)
        series->highest = level;
    if (series->levels.count == series->count && level > series->levels.items[series->count - 1])
        series->levels.items[series->count - 1] = level;
}

static bool is_followed(const char *wanted, const char *name)
{
    if (strcmp(wanted, RESIDENT_SPACE) == 0)
        return strcmp(name, "host") == 0 || strcmp(name, "mmap") == 0;
    return strcmp(wanted, name) == 0;
}

static uint64_t level_of(const struct profile_pass *pass, struct process_reader *state,
                         const struct process *ledger)
{
    bool is_resident = strcmp(pass->space, RESIDENT_SPACE) == 0;
    uint64_t level = 0;

    for (size_t i = 0; i < ledger->spaces.count; i++) {
        if (i == state->follows.count)
            ARRAY_PUSH(state->follows, is_followed(pass->space, ledger->spaces.items[i].name));
        if (state->follows.items[i])
            level += ledger->spaces.items[i].live.bytes +
                     (is_resident ? BLOCK_OVERHEAD * ledger->spaces.items[i].live.count : 0);
    }
    return level;
}

static struct moment_series *take_stacked(const struct profile_pass *pass,
                                          struct process_reader *state,
                                          const struct replayed_process *process, uint32_t stack,
                                          bool is_made)
{
    struct moment_series *series =
        series_for(state, is_made ? SERIES_ALLOCATED : SERIES_FREED,
                   hash_of_stack(&state->contents, &process->stacks, stack, fold_content));

    if (is_made && series->phase == NO_PHASE) {
        series->phase = (uint32_t)pass->profile->phases.count;
        ARRAY_PUSH(pass->profile->phases, phase_of(pass, process, stack));
    }
    if (series->key != state->open_key)
        open_moment(pass->profile, series);
    state->open_key = series->key;
    state->profile.has_stacks = true;
    return series;
}

static struct moment_series *take_stackless(const struct profile_pass *pass,
                                            struct process_reader *state)
{
    struct moment_series *series = series_for(state, SERIES_STACKLESS, 0);

    series->is_stackless = true;
    if (!state->is_rising || !series->count)
        open_moment(pass->profile, series);
    return series;
}

static void take_block(const struct profile_pass *pass, struct process_reader *state,
                       const struct event *event)
{
    bool is_made = event->kind != EVENT_FREE;
    const struct block *block = is_made ? &event->made : &event->freed;
    const struct replayed_process *process = event->process;
    uint64_t level = level_of(pass, state, &process->ledger);
    const struct stack_node *node = stack_node(&process->stacks, block->origin.stack);
    /* A sampled stack does not count, because which blocks are sampled differs between runs. */
    bool has_stack = node && node->frame.kind != FRAME_SAMPLED;

    if (!state->follows.items[block->space])
        return;
    if (!has_stack && !is_made) {
        state->is_rising = false;
        return;
    }

    struct moment_series *series =
        has_stack ? take_stacked(pass, state, process, block->origin.stack, is_made)
                  : take_stackless(pass, state);
    state->is_rising = !has_stack;
    raise_moment(series, level);
    if (is_made)
        count_block(pass->profile, series, block->size);

    struct moment_series *open =
        MAP_FIND(struct moment_series, &state->profile.series, state->open_key);
    if (open && !has_stack)
        raise_moment(open, level);
    if (level > state->profile.peak_bytes) {
        state->profile.peak_bytes = level;
        state->profile.peak_phase = open ? open->phase : NO_PHASE;
    }
}

/* A list that was cut short takes no more entries, since they would be at the wrong index. */
static void append_series(struct moment_series *to, const struct moment_series *from)
{
    for (size_t i = 0; to->levels.count == to->count + i && i < from->levels.count; i++)
        ARRAY_PUSH(to->levels, from->levels.items[i]);
    for (size_t i = 0; to->sizes.count == to->made_count + i && i < from->sizes.count; i++)
        ARRAY_PUSH(to->sizes, from->sizes.items[i]);
    if (!to->made_count)
        to->phase = from->phase;
    to->count += from->count;
    to->made_bytes += from->made_bytes;
    to->made_count += from->made_count;
    to->is_stackless = from->is_stackless;
    raise_to(&to->highest, from->highest);
}

struct process_profile process_profile_without_steps(const struct process_profile *recorded)
{
    struct process_profile copy = *recorded;

    copy.series = (struct map){0};
    for (uint64_t step = 0; step <= DISTINCT_STEPS; step++) {
        MAP_FOR_EACH(struct moment_series, series, &recorded->series) {
            if ((series->key & STEP_BITS) == step)
                append_series(MAP_INSERT(struct moment_series, &copy.series, series->key - step),
                              series);
        }
    }
    return copy;
}

void process_profile_clear(struct process_profile *recorded)
{
    MAP_FOR_EACH(struct moment_series, series, &recorded->series) {
        free(series->levels.items);
        free(series->sizes.items);
    }
    map_clear(&recorded->series);
}

static void drop_process(struct profile *profile, struct process_profile *recorded)
{
    MAP_FOR_EACH(struct moment_series, series, &recorded->series) {
        profile->level_count -= series->levels.count;
        profile->size_count -= series->sizes.count;
    }
    process_profile_clear(recorded);
}

static void keep_process(struct profile *profile, struct process_profile *recorded)
{
    struct process_profile *least = recorded;

    if (recorded->peak_bytes && profile->processes.count < MOST_PROCESSES) {
        ARRAY_PUSH(profile->processes, *recorded);
        return;
    }
    for (size_t i = 0; i < profile->processes.count; i++) {
        if (profile->processes.items[i].peak_bytes < least->peak_bytes)
            least = &profile->processes.items[i];
    }
    drop_process(profile, least);
    *least = *recorded;
}

/* A process is identified by its rank, its program, and how many such processes started before
 * it. */
static bool identify(const struct profile_pass *pass, uint32_t number,
                     struct process_profile *recorded)
{
    const struct process_model *first = pass->model->processes.items, *process = first;
    const struct process_model *end = first + pass->model->processes.count;
    uint64_t earlier = 0, origin_us = pass->model->run.traces.items[pass->trace].origin_us;

    while (process < end && (process->member.trace != pass->trace || process->number != number))
        process++;
    if (process == end)
        return false;
    for (const struct process_model *other = first; other < process; other++)
        earlier +=
            other->rank == process->rank && strcmp(program_of(other), program_of(process)) == 0;
    recorded->identity = mix_text(mix((uint64_t)process->rank, earlier), program_of(process));
    recorded->place = place_of(process, pass->space);
    recorded->start_us = origin_us + process->start_us;
    recorded->end_us = origin_us + process->end_us;
    return true;
}

static void keep_sources(struct trial *trial, const struct stack_table *table)
{
    for (uint32_t id = 1; id <= table->texts.texts.count; id++) {
        const char *path = stack_text(table, id);
        uint64_t checksum = stack_checksum(table, id);

        if (checksum)
            ARRAY_PUSH(
                trial->sources,
                (struct trial_source){names_copy(&trial->profile->texts->names, path), checksum});
    }
}

static void take_event(const struct profile_pass *pass, const struct event *event,
                       struct stepped_process *stepped)
{
    const struct replayed_process *process = event->process;

    if (event->kind == EVENT_PROCESS_BEGIN) {
        struct process_reader *state = must_calloc(1, sizeof(*state));

        state->steps = stepped;
        state->profile.has_found_steps =
            stepped->source != STEPS_NONE && stepped->source != STEPS_API;
        stepped->user = state;
    }
    if (event->kind == EVENT_ALLOC || event->kind == EVENT_FREE || event->kind == EVENT_REPLACE)
        take_block(pass, stepped->user, event);
    if (event->kind != EVENT_PROCESS_END)
        return;

    struct process_reader *state = stepped->user;
    if (state->profile.peak_bytes && identify(pass, process->ledger.number, &state->profile))
        keep_process(pass->profile, &state->profile);
    else
        drop_process(pass->profile, &state->profile);
    keep_sources(pass->trial, &process->stacks);
    free(state->contents.by_stack.items);
    free(state->follows.items);
    free(state);
}

void profile_read(struct trial *trial, const struct model *model, const char *space)
{
    struct profile *profile = must_calloc(1, sizeof(*profile));

    trial->profile = profile;
    profile->texts = must_calloc(1, sizeof(*profile->texts));
    for (uint32_t trace = 0; trace < model->run.traces.count; trace++) {
        struct trace_reader *reader = trace_reopen(model->run.traces.items[trace].path);
        if (!reader)
            continue;

        struct profile_pass pass = {trial, profile, model,
                                    space, trace,   locator_new(profile->texts)};
        struct step_plans plans = prescan_steps(reader, NULL);
        struct step_stream *stream = step_stream_open(reader, &plans);
        struct stepped_process *stepped;
        for (struct event event; step_stream_next(stream, &event, &stepped);)
            take_event(&pass, &event, stepped);
        step_stream_close(stream);
        plans_clear(&plans);
        locator_free(pass.locator);
        trace_reader_close(reader);
    }
}

uint64_t place_of(const struct process_model *process, const char *space)
{
    const struct device_model *device = device_of(process, device_named_by(space));

    return mix_text(mix_text(0, process->host), device ? device->gpu : NULL);
}

void profile_free(struct profile *profile)
{
    if (!profile)
        return;
    for (size_t i = 0; i < profile->processes.count; i++)
        process_profile_clear(&profile->processes.items[i]);
    free(profile->processes.items);
    free(profile->phases.items);
    model_free(profile->texts);
    free(profile);
}
