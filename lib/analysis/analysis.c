#include "analysis/analysis.h"

#include <stdlib.h>

#include "analysis/coverage.h"
#include "analysis/devices/lag.h"
#include "analysis/devices/layers.h"
#include "analysis/observers.h"
#include "analysis/steps/evaluations.h"
#include "analysis/steps/plan.h"
#include "analysis/steps/timing.h"
#include "base/sorting.h"

/* The spaces of one name in all processes. The trace's own sums know no scope. */
struct job_level {
    uint64_t live_bytes, peak_bytes;
};

struct process_tracker {
    struct process_model model;
    struct moment now; /* its latest event */
    bool step_is_open; /* the last of model.steps */
    bool awaits_second_piece;
    ARRAY(struct space_tracker) spaces;
    struct layer_tracker layers;
    struct lag_tracker lag;
    struct observed observed;
};

struct analysis {
    const struct request *request;
    const struct map *plans; /* or NULL */
    struct model *model;
    struct locator *locator;
    struct observer_states observers;
    struct names space_names;
    ARRAY(struct job_level) levels; /* by space_names */
    size_t processes_in_scope;
    bool sums_are_lost;
};

struct analysis *analysis_begin(const struct request *request)
{
    struct analysis *analysis = must_calloc(1, sizeof(*analysis));

    analysis->model = must_calloc(1, sizeof(*analysis->model));
    analysis->model->scope = request->scope;
    analysis->request = request;
    analysis->locator = locator_new(analysis->model);
    analysis->observers = observers_open(request, analysis->model);
    return analysis;
}

void analysis_expect(struct analysis *analysis, const struct map *plans)
{
    analysis->plans = plans;
}

const struct stepping *stepping_of(const struct watched *watched)
{
    const struct process_tracker *process = watched->process->user;

    return &process->model.stepping;
}

static struct job_level *level_of(const struct analysis *analysis,
                                  const struct space_tracker *space)
{
    return &analysis->levels.items[space->job_level];
}

static void note_job_level(const struct analysis *analysis, struct job_level *level)
{
    if (level->live_bytes > level->peak_bytes && analysis->processes_in_scope &&
        !analysis->sums_are_lost)
        level->peak_bytes = level->live_bytes;
}

static void set_in_scope(struct analysis *analysis, struct process_tracker *process, bool in_scope)
{
    analysis->processes_in_scope += (size_t)in_scope - (size_t)process->now.in_scope;
    process->now.in_scope = in_scope;
}

/* After the process has begun, resumed, or begun or ended a step. */
static void update_scope(struct analysis *analysis, struct process_tracker *process)
{
    const struct moment *now = &process->now;

    set_in_scope(analysis, process, scope_has_step(now->scope, open_step_of(now->ledger)));
    for (size_t i = 0; i < analysis->levels.count; i++)
        note_job_level(analysis, &analysis->levels.items[i]);
}

static void add_new_spaces(struct analysis *analysis, struct process_tracker *process)
{
    const struct process *ledger = process->now.ledger;
    const struct step *steps = process->model.steps.items;

    while (process->spaces.count < ledger->spaces.count) {
        const char *name = ledger->spaces.items[process->spaces.count].name;
        struct space_tracker space = {
            .model = {.name = names_copy(&analysis->model->names, name),
                      .kind = kind_of_space(name),
                      .device = NO_DEVICE,
                      .peak.step = NO_STEP},
            .job_level = names_index(&analysis->space_names, name),
        };
        if (space.job_level == analysis->levels.count)
            ARRAY_PUSH(analysis->levels, (struct job_level){0});
        if (process->now.scope->some_steps && steps)
            space_start_peak(&space, &steps[0]);
        if (process->step_is_open && steps)
            space_open_step(&space, steps[process->model.steps.count - 1].index);
        ARRAY_PUSH(process->spaces, space);
        process->observed.watched.spaces = process->spaces.items;
        process->observed.watched.space_count = process->spaces.count;
    }
}

static struct space_tracker *space_at(struct analysis *analysis, struct process_tracker *process,
                                      uint16_t index)
{
    if (index >= process->spaces.count)
        add_new_spaces(analysis, process);
    return &process->spaces.items[index];
}

/* Either block may be NULL. With both, the level moves once, as it does for the two pieces of a cut
 * mapping. */
static inline void change_level(struct analysis *analysis, struct process_tracker *process,
                                const struct block *freed, const struct block *made)
{
    const struct moment *now = &process->now;
    bool frees = freed && freed->size >= now->scope->min_size;
    bool makes = made && made->size >= now->scope->min_size;
    bool ends_cut = process->awaits_second_piece;

    process->awaits_second_piece = freed && made && (made->traits & BLOCK_FIRST_PIECE);
    if (!frees && !makes && !ends_cut)
        return;
    struct space_tracker *space = space_at(analysis, process, freed ? freed->space : made->space);
    struct job_level *level = level_of(analysis, space);
    level->live_bytes -= space->live_bytes;
    if (frees)
        space_free(space, freed, now);
    if (makes)
        space_make(space, made, now);
    level->live_bytes += space->live_bytes;
    if (process->awaits_second_piece)
        return;
    space_note_level(space, now);
    note_job_level(analysis, level);
    if (process->model.stepping.evaluating)
        evaluation_note(&process->model.stepping, process->spaces.items, process->spaces.count);
}

static inline void change_layers(struct analysis *analysis, struct process_tracker *process,
                                 const struct event *event, uint16_t space)
{
    if (space == HOST_SPACE)
        return;
    add_new_spaces(analysis, process);
    layers_change(&process->layers, process->spaces.items, event, &process->now);
}

static void fail(struct analysis *analysis, struct process_tracker *process,
                 const struct event *event)
{
    const struct moment *now = &process->now;
    struct space_tracker *space = space_at(analysis, process, event->made.space);
    struct failure failure = {
        .bytes = event->made.size,
        .time_us = now->time_us,
        .live_bytes = space->live_bytes,
        .step = open_step_of(now->ledger),
        .serial = now->ledger->spaces.items[event->made.space].failures,
        .thread = event->thread,
        .origin = event->made.origin,
    };

    layers_fail(&process->layers, process->spaces.items, event, now, &failure);
    if (now->in_scope)
        space_fail(space, &failure);
}

static void close_step(struct process_tracker *process, uint64_t end_us)
{
    evaluation_end(&process->model.stepping, end_us, false);
    if (!process->step_is_open)
        return;
    struct step *step = &process->model.steps.items[process->model.steps.count - 1];
    step->duration_us = end_us - step->begin_us;
    process->step_is_open = false;
    for (size_t i = 0; i < process->spaces.count; i++)
        space_close_step(&process->spaces.items[i]);
}

/* The process's events are missing after this time. */
static void cut_step(struct process_tracker *process, uint64_t end_us)
{
    evaluation_end(&process->model.stepping, end_us, true);
    if (!process->step_is_open)
        return;
    process->model.steps.items[process->model.steps.count - 1].cut = true;
    for (size_t i = 0; i < process->spaces.count; i++)
        space_cut_step(&process->spaces.items[i]);
    close_step(process, end_us);
}

static void begin_step(struct analysis *analysis, struct process_tracker *process, const char *kind)
{
    const struct moment *now = &process->now;
    struct step step = {.index = now->ledger->step_count - 1, .begin_us = now->time_us};

    close_step(process, now->time_us);
    add_new_spaces(analysis, process);
    update_scope(analysis, process);
    process->model.stepping.evaluating = strcmp(kind, "eval") == 0;
    if (!process->model.stepping.source)
        process->model.stepping.source = STEPS_API;
    if (!process->model.seen_steps++)
        process->model.first_seen_step = step.index;
    if (!now->in_scope)
        return;

    step.kind = names_index(&analysis->model->names, kind);
    ARRAY_PUSH(process->model.steps, step);
    process->step_is_open = true;
    for (size_t i = 0; i < process->spaces.count; i++) {
        space_open_step(&process->spaces.items[i], step.index);
        if (now->scope->some_steps)
            space_note_level(&process->spaces.items[i], now);
    }
    if (now->scope->some_steps)
        layers_look(&process->layers, now);
}

void analysis_evaluate(struct analysis *analysis, const struct replayed_process *replayed,
                       bool begins)
{
    struct process_tracker *process = replayed->user;
    struct stepping *stepping = &process->model.stepping;

    evaluation_end(stepping, process->now.time_us, false);
    add_new_spaces(analysis, process);
    if (begins)
        evaluation_begin(stepping, process->spaces.items, process->spaces.count, &process->now);
}

/* Empties the levels, and takes from the ledger what it knows better than the events. */
static void catch_up(struct analysis *analysis, struct process_tracker *process)
{
    add_new_spaces(analysis, process);
    for (size_t i = 0; i < process->spaces.count; i++) {
        struct space_tracker *space = &process->spaces.items[i];
        level_of(analysis, space)->live_bytes -= space->live_bytes;
        space_catch_up(space, &process->now.ledger->spaces.items[i], process->now.scope);
    }
}

static void resume(struct analysis *analysis, struct process_tracker *process,
                   const struct live_blocks *blocks)
{
    process->model.partial = true;
    process->awaits_second_piece = false;
    catch_up(analysis, process);
    FOR_EACH_LIVE(block, blocks) {
        if (block->size >= process->now.scope->min_size)
            space_restore(&process->spaces.items[block->space], block);
    }
    for (size_t i = 0; i < process->spaces.count; i++) {
        const struct space_tracker *space = &process->spaces.items[i];
        level_of(analysis, space)->live_bytes += space->live_bytes;
    }
    update_scope(analysis, process);
    for (size_t i = 0; i < process->spaces.count; i++) {
        if (process->spaces.items[i].has_events)
            space_note_level(&process->spaces.items[i], &process->now);
    }
    layers_resume(&process->layers, process->spaces.items, blocks, &process->now);
}

static void begin_process(struct analysis *analysis, const struct event *event)
{
    struct process_tracker *process = must_calloc(1, sizeof(*process));
    uint32_t number = event->process->ledger.number;
    const struct step_plan *plan =
        analysis->plans ? MAP_FIND(struct step_plan, analysis->plans, number) : NULL;

    process->model.stepping.source = plan ? plan->source : STEPS_NONE;
    if (analysis->request->step_at)
        process->model.stepping.name =
            names_copy(&analysis->model->names, analysis->request->step_at);
    process->now = (struct moment){
        .scope = &analysis->model->scope,
        .ledger = &event->process->ledger,
        .time_us = event->time_us,
        .observed = &process->observed,
    };
    process->observed.watched = (struct watched){
        .request = analysis->request,
        .model = analysis->model,
        .locator = analysis->locator,
        .process = event->process,
        .now = &process->now,
    };
    event->process->user = process;
    update_scope(analysis, process);
    observers_begin(&process->observed, &analysis->observers);
    process->now.skips_plain = observers_skip_plain(&process->observed);
}

static void settle_blocks(struct process_tracker *process, const struct live_blocks *live)
{
    const struct moment *now = &process->now;

    for (size_t i = 0; i < process->spaces.count; i++)
        space_settle_freed(&process->spaces.items[i], &now->ledger->spaces.items[i], now);
    FOR_EACH_LIVE(block, live) {
        if (block->size >= now->scope->min_size)
            space_settle_live(&process->spaces.items[block->space], block, now);
    }
}

static void finish_spaces(struct analysis *analysis, struct process_tracker *process)
{
    struct process_model *model = &process->model;

    model->spaces.count = model->spaces.capacity = process->spaces.count;
    model->spaces.items = must_calloc(process->spaces.count, sizeof(struct space_model));
    for (size_t i = 0; i < process->spaces.count; i++) {
        struct space_tracker *space = &process->spaces.items[i];
        const struct space *totals = &process->now.ledger->spaces.items[i];
        struct job_level *level = level_of(analysis, space);

        space_finish(space);
        if (scope_is_whole(process->now.scope)) {
            space->model.allocations = totals->allocations;
            space->model.live_at_end = totals->live;
        }
        space->model.traits = totals->traits_seen;
        /* Where the sums are lost, the fullest process is still a lower bound. */
        if (space->model.peak.bytes > level->peak_bytes)
            level->peak_bytes = space->model.peak.bytes;
        model->events += 2 * space->model.allocations.count - space->model.live_at_end.count;
        model->spaces.items[i] = space->model;
    }
}

static void describe_process(struct process_model *model, const struct replayed_process *replayed,
                             struct names *names)
{
    const struct process *ledger = &replayed->ledger;

    model->number = ledger->number;
    model->pid = ledger->pid;
    model->ppid = ledger->ppid;
    model->rank = ledger->rank;
    model->host = names_copy(names, ledger->host ? ledger->host : "");
    for (size_t i = 0; i < ledger->command.count; i++)
        ARRAY_PUSH(model->command, names_copy(names, ledger->command.items[i]));
    for (size_t i = 0; i < ledger->notices.list.count; i++) {
        if (!ledger->notices.list.items[i].is_loss)
            ARRAY_PUSH(model->notices, names_copy(names, ledger->notices.list.items[i].text));
    }
    model->status = ledger->status;
    model->start_us = ledger->start_us;
    model->end_step = open_step_of(ledger);
    model->step_count = ledger->step_count;
    if (ledger->step_count && !model->stepping.source)
        model->stepping.source = STEPS_API;
    model->wrapped = replayed->wrapped;
    model->partial |= replayed->wrapped || replayed->damaged || !replayed->blocks_known;
}

static void end_process(struct analysis *analysis, struct process_tracker *process,
                        struct replayed_process *replayed)
{
    struct process_model *model = &process->model;
    const struct process_status *status = &replayed->ledger.status;

    describe_process(model, replayed, &analysis->model->names);
    model->end_us = status->end == END_RUNNING ? process->now.time_us : status->end_us;
    if (model->end_us < model->start_us)
        model->end_us = model->start_us;
    if (!model->seen_steps)
        model->first_seen_step = model->step_count;
    evaluation_end(&model->stepping, process->now.time_us, !has_ended_well(status));
    close_step(process, process->now.time_us);
    model->stepping.timing = time_steps(analysis->model, model, analysis->request->batch_size);
    set_in_scope(analysis, process, false);
    catch_up(analysis, process);
    settle_blocks(process, &replayed->blocks);
    layers_finish(&process->layers, process->spaces.items, &process->now, model,
                  &analysis->model->names);
    model->lag = lag_finish(&process->lag);
    finish_spaces(analysis, process);
    observers_end(&process->observed, model);
    ARRAY_PUSH(analysis->model->processes, *model);
    free(process->spaces.items);
    free(process);
    replayed->user = NULL;
}

static bool end_is_unseen(const struct replayed_process *process)
{
    return !process->blocks_known ||
           (process->damaged && process->ledger.status.end == END_RUNNING);
}

/* The collector writes of an end when it learns of it, which may be much later. */
static uint64_t time_of_end(const struct event *event, uint64_t previous_us)
{
    const struct process_status *status = &event->process->ledger.status;

    if (status->end == END_RUNNING || status->end_us > event->time_us)
        return event->time_us;
    return status->end_us > previous_us ? status->end_us : previous_us;
}

void analysis_event(struct analysis *analysis, const struct event *event)
{
    if (event->kind == EVENT_GAP) {
        analysis->sums_are_lost = true;
        return;
    }
    if (event->kind == EVENT_PROCESS_BEGIN) {
        begin_process(analysis, event);
        return;
    }

    struct process_tracker *process = event->process->user;
    uint64_t previous_us = process->now.time_us;
    bool was_in_scope = process->now.in_scope;
    process->now.time_us = event->time_us;
    switch (event->kind) {
    case EVENT_ALLOC:
        change_level(analysis, process, NULL, &event->made);
        change_layers(analysis, process, event, event->made.space);
        break;
    case EVENT_FREE:
        change_level(analysis, process, &event->freed, NULL);
        change_layers(analysis, process, event, event->freed.space);
        break;
    case EVENT_REPLACE:
        change_level(analysis, process, &event->freed, &event->made);
        change_layers(analysis, process, event, event->made.space);
        break;
    case EVENT_PLACE:
    case EVENT_GAUGE:
        change_layers(analysis, process, event, event->made.space);
        break;
    case EVENT_GPU_REACHED:
        lag_answer(&process->lag, event);
        observers_event(&process->observed, event);
        return;
    case EVENT_FAILURE:
        fail(analysis, process, event);
        break;
    case EVENT_STEP_BEGIN:
        begin_step(analysis, process, event->text);
        break;
    case EVENT_STEP_END:
        close_step(process, event->time_us);
        update_scope(analysis, process);
        break;
    case EVENT_RESUME:
        cut_step(process, previous_us);
        resume(analysis, process, &event->process->blocks);
        break;
    case EVENT_PROCESS_END:
        process->now.time_us = time_of_end(event, previous_us);
        if (end_is_unseen(event->process))
            cut_step(process, previous_us);
        end_process(analysis, process, event->process);
        return;
    default:
        break;
    }
    observers_event(&process->observed, event);
    /* A step's boundaries are both part of it. */
    if (event->gpu_mark &&
        (process->now.in_scope || (was_in_scope && event->kind == EVENT_STEP_END)))
        lag_mark(&process->lag, event);
}

bool analysis_takes_burst(const struct event *latest)
{
    const struct process_tracker *process = latest->process ? latest->process->user : NULL;

    return process && process->now.skips_plain && process->spaces.count &&
           !process->awaits_second_piece && !process->model.stepping.evaluating;
}

void analysis_burst(struct analysis *analysis, const struct replayed_process *replayed,
                    const struct burst *burst)
{
    struct process_tracker *process = replayed->user;
    struct space_tracker *host = &process->spaces.items[HOST_SPACE];
    struct job_level *level = level_of(analysis, host);
    uint64_t of_others = level->live_bytes - host->live_bytes;

    level->live_bytes = of_others + space_burst(host, burst, &process->now);
    note_job_level(analysis, level);
    level->live_bytes = of_others + host->live_bytes;
}

static int by_start(const void *left, const void *right)
{
    const struct process_model *a = left, *b = right;

    return compare_numbers(a->number, b->number);
}

static void add_job_peak(struct model *model, const char *space, uint64_t bytes)
{
    ARRAY_PUSH(model->job_peaks, (struct named_peak){names_copy(&model->names, space), bytes});
}

struct model *analysis_end(struct analysis *analysis, const struct trace_outcome *outcome)
{
    struct model *model = analysis->model;

    if (model->processes.count)
        qsort(model->processes.items, model->processes.count, sizeof(struct process_model),
              by_start);
    model->job_process_count = model->processes.count;
    if (scope_is_whole(&model->scope)) {
        const struct job_space *spaces = outcome->job.spaces.items;
        for (size_t i = 0; i < outcome->job.spaces.count; i++)
            add_job_peak(model, spaces[i].name, spaces[i].peak_bytes);
    } else {
        for (size_t i = 0; i < analysis->levels.count; i++)
            add_job_peak(model, analysis->space_names.texts.items[i],
                         analysis->levels.items[i].peak_bytes);
    }
    observers_close(&analysis->observers, outcome, model);
    describe_coverage(model, outcome);

    locator_free(analysis->locator);
    names_clear(&analysis->space_names);
    free(analysis->levels.items);
    free(analysis);
    return model;
}
