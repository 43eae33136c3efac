#include "predict/profile.h"

#include <stdlib.h>

#include "model/resident.h"
#include "query/importance.h"
#include "run/read.h"
#include "steps/prescan.h"
#include "steps/stack_hashes.h"
#include "steps/stream.h"
#include "symbols/locator.h"

/* Later steps count as one. How many there are often depends on the batch size. */
#define DISTINCT_STEPS 3
#define STEP_BITS UINT64_C(3) /* the low bits of a key hold the step */
#define MOST_LEVELS_OF_MARKER 4096
#define MOST_LEVELS (1 << 20)
#define MOST_PARTS 64
/* glibc's header and mean rounding. Small runs of small blocks are too noisy to show it. */
#define BLOCK_OVERHEAD 16

enum marker_kind {
    MARKER_MADE = 1,
    MARKER_FREED,
    /* Blocks without a stack: each level from which one of them is freed. */
    MARKER_CREST,
};

struct follower {
    struct part part;
    const struct stepped_process *steps;
    struct stack_hashes contents;
    ARRAY(bool) follows; /* by space */
    uint64_t open_key;   /* of the instant that later stackless blocks belong to */
    bool is_rising;      /* the last stackless event made a block */
};

struct pass {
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

static struct phase phase_of(const struct pass *pass, const struct replayed_process *process,
                             uint32_t stack)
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

static struct marker *marker_for(struct follower *follower, enum marker_kind kind,
                                 uint64_t stack_hash)
{
    uint64_t step = least_of(follower->steps->step_count, DISTINCT_STEPS);
    uint64_t key = (mix(stack_hash, kind) | 1) * (STEP_BITS + 1) + step;
    struct marker *marker = MAP_INSERT(struct marker, &follower->part.markers, key);

    if (!marker->count && !marker->made_count)
        marker->phase = NO_PHASE;
    return marker;
}

static void open_instant(struct profile *profile, struct marker *marker)
{
    if (marker->levels.count == marker->count && marker->count < MOST_LEVELS_OF_MARKER &&
        profile->level_count < MOST_LEVELS) {
        ARRAY_PUSH(marker->levels, 0);
        profile->level_count++;
    }
    marker->count++;
}

static void count_block(struct profile *profile, struct marker *marker, uint64_t size)
{
    if (marker->sizes.count == marker->made_count && marker->made_count < MOST_LEVELS_OF_MARKER &&
        profile->size_count < MOST_LEVELS) {
        ARRAY_PUSH(marker->sizes, size);
        profile->size_count++;
    }
    marker->made_bytes += size;
    marker->made_count++;
}

static void raise_instant(struct marker *marker, uint64_t level)
{
    if (level > marker->highest)
        marker->highest = level;
    if (marker->levels.count == marker->count && level > marker->levels.items[marker->count - 1])
        marker->levels.items[marker->count - 1] = level;
}

static bool is_followed(const char *wanted, const char *name)
{
    if (strcmp(wanted, RESIDENT_SPACE) == 0)
        return strcmp(name, "host") == 0 || strcmp(name, "mmap") == 0;
    return strcmp(wanted, name) == 0;
}

static uint64_t level_of(const struct pass *pass, struct follower *follower,
                         const struct process *ledger)
{
    bool is_resident = strcmp(pass->space, RESIDENT_SPACE) == 0;
    uint64_t level = 0;

    for (size_t i = 0; i < ledger->spaces.count; i++) {
        if (i == follower->follows.count)
            ARRAY_PUSH(follower->follows, is_followed(pass->space, ledger->spaces.items[i].name));
        if (follower->follows.items[i])
            level += ledger->spaces.items[i].live.bytes +
                     (is_resident ? BLOCK_OVERHEAD * ledger->spaces.items[i].live.count : 0);
    }
    return level;
}

static struct marker *take_stacked(const struct pass *pass, struct follower *follower,
                                   const struct replayed_process *process, uint32_t stack,
                                   bool is_made)
{
    struct marker *marker =
        marker_for(follower, is_made ? MARKER_MADE : MARKER_FREED,
                   hash_of_stack(&follower->contents, &process->stacks, stack, fold_content));

    if (is_made && marker->phase == NO_PHASE) {
        marker->phase = (uint32_t)pass->profile->phases.count;
        ARRAY_PUSH(pass->profile->phases, phase_of(pass, process, stack));
    }
    if (marker->key != follower->open_key)
        open_instant(pass->profile, marker);
    follower->open_key = marker->key;
    follower->part.has_stacks = true;
    return marker;
}

static struct marker *take_stackless(const struct pass *pass, struct follower *follower)
{
    struct marker *marker = marker_for(follower, MARKER_CREST, 0);

    marker->is_stackless = true;
    if (!follower->is_rising || !marker->count)
        open_instant(pass->profile, marker);
    return marker;
}

static void take_block(const struct pass *pass, struct follower *follower,
                       const struct event *event)
{
    bool is_made = event->kind != EVENT_FREE;
    const struct block *block = is_made ? &event->made : &event->freed;
    const struct replayed_process *process = event->process;
    uint64_t level = level_of(pass, follower, &process->ledger);
    const struct stack_node *node = stack_node(&process->stacks, block->origin.stack);
    /* Which blocks were sampled is chance. */
    bool has_stack = node && node->frame.kind != FRAME_SAMPLED;

    if (!follower->follows.items[block->space])
        return;
    if (!has_stack && !is_made) {
        follower->is_rising = false;
        return;
    }

    struct marker *marker =
        has_stack ? take_stacked(pass, follower, process, block->origin.stack, is_made)
                  : take_stackless(pass, follower);
    follower->is_rising = !has_stack;
    raise_instant(marker, level);
    if (is_made)
        count_block(pass->profile, marker, block->size);

    struct marker *open = MAP_FIND(struct marker, &follower->part.markers, follower->open_key);
    if (open && !has_stack)
        raise_instant(open, level);
    if (level > follower->part.peak_bytes) {
        follower->part.peak_bytes = level;
        follower->part.peak_phase = open ? open->phase : NO_PHASE;
    }
}

/* A list that was cut short takes no more entries, since they would be at the wrong index. */
static void append_marker(struct marker *to, const struct marker *from)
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

struct part part_without_steps(const struct part *part)
{
    struct part copy = *part;

    copy.markers = (struct map){0};
    for (uint64_t step = 0; step <= DISTINCT_STEPS; step++) {
        MAP_FOR_EACH(struct marker, marker, &part->markers) {
            if ((marker->key & STEP_BITS) == step)
                append_marker(MAP_INSERT(struct marker, &copy.markers, marker->key - step), marker);
        }
    }
    return copy;
}

void part_clear(struct part *part)
{
    MAP_FOR_EACH(struct marker, marker, &part->markers) {
        free(marker->levels.items);
        free(marker->sizes.items);
    }
    map_clear(&part->markers);
}

static void drop_part(struct profile *profile, struct part *part)
{
    MAP_FOR_EACH(struct marker, marker, &part->markers) {
        profile->level_count -= marker->levels.count;
        profile->size_count -= marker->sizes.count;
    }
    part_clear(part);
}

static void keep_part(struct profile *profile, struct part *part)
{
    struct part *least = part;

    if (part->peak_bytes && profile->parts.count < MOST_PARTS) {
        ARRAY_PUSH(profile->parts, *part);
        return;
    }
    for (size_t i = 0; i < profile->parts.count; i++) {
        if (profile->parts.items[i].peak_bytes < least->peak_bytes)
            least = &profile->parts.items[i];
    }
    drop_part(profile, least);
    *least = *part;
}

/* A process is known by its rank and program, and by how many like it started earlier. */
static bool identify(const struct pass *pass, uint32_t number, struct part *part)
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
    part->identity = mix_text(mix((uint64_t)process->rank, earlier), program_of(process));
    part->place = place_of(process, pass->space);
    part->start_us = origin_us + process->start_us;
    part->end_us = origin_us + process->end_us;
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

static void take_event(const struct pass *pass, const struct event *event,
                       struct stepped_process *stepped)
{
    const struct replayed_process *process = event->process;

    if (event->kind == EVENT_PROCESS_BEGIN) {
        struct follower *follower = must_calloc(1, sizeof(*follower));

        follower->steps = stepped;
        follower->part.has_found_steps =
            stepped->source != STEPS_NONE && stepped->source != STEPS_API;
        stepped->user = follower;
    }
    if (event->kind == EVENT_ALLOC || event->kind == EVENT_FREE || event->kind == EVENT_REPLACE)
        take_block(pass, stepped->user, event);
    if (event->kind != EVENT_PROCESS_END)
        return;

    struct follower *follower = stepped->user;
    if (follower->part.peak_bytes && identify(pass, process->ledger.number, &follower->part))
        keep_part(pass->profile, &follower->part);
    else
        drop_part(pass->profile, &follower->part);
    keep_sources(pass->trial, &process->stacks);
    free(follower->contents.by_stack.items);
    free(follower->follows.items);
    free(follower);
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

        struct pass pass = {trial, profile, model, space, trace, locator_new(profile->texts)};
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
    for (size_t i = 0; i < profile->parts.count; i++)
        part_clear(&profile->parts.items[i]);
    free(profile->parts.items);
    free(profile->phases.items);
    model_free(profile->texts);
    free(profile);
}
