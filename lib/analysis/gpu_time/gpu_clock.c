#include "analysis/gpu_time/gpu_clock.h"

#include <inttypes.h>
#include <stdlib.h>

#include "analysis/core/analysis.h"
#include "analysis/gpu_time/gpu_order.h"
#include "model/history.h"

/* A process as the GPU sees it. It has all the spaces, but blocks only in the devices'. */
struct shadow {
    struct gpu_lane lane; /* first, so that a held event leads here */
    struct replayed_process process;
    struct map ids; /* blocks are numbered anew, in the GPU's order */
    ARRAY(bool) is_device;
    uint64_t seen_us; /* its latest event, on the host's clock */
};

struct shadow_entry {
    uint64_t number;
    struct shadow *shadow;
};

struct id_entry {
    uint64_t id, shadow_id;
};

struct gpu_clock {
    struct request request;
    struct analysis *analysis;
    struct trace_outcome outcome;
    struct gpu_order order;
    struct map shadows; /* until the host sees them end */
    struct names kinds;
    uint64_t given_up;
};

struct gpu_clock *gpu_clock_begin(const struct request *request)
{
    struct gpu_clock *clock = must_calloc(1, sizeof(*clock));

    clock->request = (struct request){
        .scope = request->scope,
        .wants_history = request->wants_history,
        .has_detail_step = request->has_detail_step,
        .detail_step = request->detail_step,
    };
    clock->analysis = analysis_begin(&clock->request);
    return clock;
}

/* ---- The replay */

static void send(struct gpu_clock *clock, struct shadow *shadow, struct event event)
{
    event.process = &shadow->process;
    analysis_event(clock->analysis, &event);
}

static void keep_block(struct shadow *shadow, uint64_t id, const struct block *block)
{
    MAP_INSERT(struct id_entry, &shadow->ids, id)->shadow_id = block->id;
    *live_add(&shadow->process.blocks, block->id) = *block;
}

static struct block take_block(struct shadow *shadow, uint64_t id)
{
    struct id_entry *entry = MAP_INSERT(struct id_entry, &shadow->ids, id);
    struct block *kept = live_find(&shadow->process.blocks, entry->shadow_id);
    struct block block = kept ? *kept : (struct block){0};

    if (kept)
        live_remove(&shadow->process.blocks, kept);
    MAP_REMOVE(&shadow->ids, entry);
    return block;
}

static void free_shadow(struct gpu_clock *clock, struct shadow *shadow)
{
    clock->given_up += shadow->lane.given_up;
    ledger_detach(&clock->outcome.job, &shadow->process.ledger);
    process_clear(&shadow->process.ledger);
    live_clear(&shadow->process.blocks);
    map_clear(&shadow->ids);
    free(shadow->is_device.items);
    free(shadow);
}

static void replay(struct gpu_clock *clock, const struct held_event *held)
{
    struct shadow *shadow = (struct shadow *)held->lane;
    struct process *ledger = &shadow->process.ledger;
    struct event event = {.kind = held->kind, .time_us = held->time_us, .text = ""};

    if (held->kind == EVENT_ALLOC) {
        event.made = held->block;
        ledger_make(&clock->outcome.job, ledger, &event.made, held->time_us);
        keep_block(shadow, held->block.id, &event.made);
    } else if (held->kind == EVENT_FREE) {
        event.freed = take_block(shadow, held->block.id);
        ledger_free(&clock->outcome.job, ledger, &event.freed, held->time_us);
    } else if (held->kind != EVENT_PROCESS_END) {
        ledger->in_step = held->kind == EVENT_STEP_BEGIN;
        ledger->step_count += ledger->in_step;
        event.text = ledger->in_step ? clock->kinds.texts.items[held->step_kind] : "";
    }
    send(clock, shadow, event);
    if (held->kind == EVENT_PROCESS_END)
        free_shadow(clock, shadow);
}

static void replay_until(struct gpu_clock *clock, uint64_t now_us)
{
    for (struct held_event held; gpu_order_take(&clock->order, now_us, &held);)
        replay(clock, &held);
}

/* ---- Following the host */

static void learn_spaces(struct gpu_clock *clock, struct shadow *shadow, const struct process *real)
{
    while (shadow->is_device.count < real->spaces.count) {
        const char *name = real->spaces.items[shadow->is_device.count].name;
        process_add_space(&clock->outcome.job, &shadow->process.ledger, name);
        ARRAY_PUSH(shadow->is_device, kind_of_space(name) == SPACE_DEVICE);
    }
}

static void begin_process(struct gpu_clock *clock, const struct event *event)
{
    const struct process *real = &event->process->ledger;
    struct shadow *shadow = must_calloc(1, sizeof(*shadow));

    shadow->process =
        (struct replayed_process){.ledger.number = real->number, .blocks_known = true};
    MAP_INSERT(struct shadow_entry, &clock->shadows, real->number)->shadow = shadow;
    learn_spaces(clock, shadow, real);
    send(clock, shadow, (struct event){.kind = EVENT_PROCESS_BEGIN, .time_us = event->time_us});
}

/* A peak in the part that is missing stays at the host's time. */
static void adopt_totals(struct space *space, const struct space *real, uint64_t seen_us)
{
    if (real->peak.time_us >= seen_us && real->peak.bytes > space->peak.bytes)
        space->peak = real->peak;
    space->allocations = real->allocations;
    space->live = real->live;
    space->first_us = real->first_us;
    space->last_us = real->last_us;
}

/* After missing events the shadow starts again from the host's state. */
static void catch_up(struct gpu_clock *clock, struct shadow *shadow, const struct event *event)
{
    const struct process *real = &event->process->ledger;
    struct process *ledger = &shadow->process.ledger;

    gpu_order_stop_waiting(&shadow->lane);
    replay_until(clock, UINT64_MAX);
    map_clear(&shadow->lane.births);
    map_clear(&shadow->ids);
    live_clear(&shadow->process.blocks);
    ledger_detach(&clock->outcome.job, ledger);
    for (size_t i = 0; i < real->spaces.count; i++) {
        if (shadow->is_device.items[i])
            adopt_totals(&ledger->spaces.items[i], &real->spaces.items[i], shadow->seen_us);
    }
    ledger_attach(&clock->outcome.job, ledger);
    ledger->last_block = real->last_block;
    ledger->step_count = real->step_count;
    ledger->in_step = real->in_step;
    FOR_EACH_LIVE(block, &event->process->blocks) {
        if (shadow->is_device.items[block->space])
            keep_block(shadow, block->id, block);
    }
}

static void hold(struct gpu_clock *clock, struct shadow *shadow, const struct event *event,
                 enum event_kind kind, const struct block *block)
{
    if (block && !shadow->is_device.items[block->space])
        return;
    gpu_order_add(
        &clock->order,
        (struct held_event){
            .kind = kind,
            .time_us = event->time_us,
            .lane = &shadow->lane,
            .block = block ? *block : (struct block){0},
            .mark = event->gpu_mark,
            .step_kind = kind == EVENT_STEP_BEGIN ? names_index(&clock->kinds, event->text) : 0,
        });
}

static void end_process(struct gpu_clock *clock, struct shadow *shadow, const struct event *event)
{
    const struct replayed_process *real = event->process;

    if (!real->blocks_known)
        catch_up(clock, shadow, event);
    gpu_order_stop_waiting(&shadow->lane);
    shadow->process.blocks_known = real->blocks_known;
    shadow->process.damaged = real->damaged;
    shadow->process.ledger.status = real->ledger.status;
    hold(clock, shadow, event, EVENT_PROCESS_END, NULL);
}

void gpu_clock_event(struct gpu_clock *clock, const struct event *event)
{
    if (event->kind == EVENT_GAP) {
        replay_until(clock, UINT64_MAX);
        analysis_event(clock->analysis, event);
        return;
    }
    if (event->kind == EVENT_PROCESS_BEGIN) {
        begin_process(clock, event);
        return;
    }

    const struct process *real = &event->process->ledger;
    struct shadow_entry *entry = MAP_INSERT(struct shadow_entry, &clock->shadows, real->number);
    struct shadow *shadow = entry->shadow;
    learn_spaces(clock, shadow, real);
    if (event->kind == EVENT_FREE || event->kind == EVENT_REPLACE)
        hold(clock, shadow, event, EVENT_FREE, &event->freed);
    if (event->kind == EVENT_ALLOC || event->kind == EVENT_REPLACE)
        hold(clock, shadow, event, EVENT_ALLOC, &event->made);
    if (event->kind == EVENT_STEP_BEGIN || event->kind == EVENT_STEP_END)
        hold(clock, shadow, event, event->kind, NULL);
    if (event->kind == EVENT_GPU_REACHED)
        gpu_order_answer(&shadow->lane, event->gpu_mark, event->gpu_us);
    if (event->kind == EVENT_RESUME) {
        catch_up(clock, shadow, event);
        uint64_t taken_us = clock->order.taken_us;
        send(clock, shadow,
             (struct event){.kind = EVENT_RESUME,
                            .time_us = taken_us > event->time_us ? taken_us : event->time_us});
    }
    if (event->kind == EVENT_PROCESS_END) {
        end_process(clock, shadow, event);
        MAP_REMOVE(&clock->shadows, entry);
    }
    shadow->seen_us = event->time_us;
    if (clock->order.held)
        replay_until(clock, event->time_us);
}

/* ---- Laying it over the model */

static void move_space(struct space_model *space, const struct process_model *process,
                       struct space_model *moved)
{
    struct space_model before = *space;

    space->peak = moved->peak;
    if (space->history)
        history_take_times(space->history, moved->history);
    space->steps.items = NULL;
    space->steps.count = space->steps.capacity = 0;
    for (size_t i = 0; i < process->steps.count; i++) {
        struct step_figures figures = space_during(&before, &process->steps.items[i]);
        struct step_figures levels = space_during(moved, &process->steps.items[i]);

        figures.begin_bytes = levels.begin_bytes;
        figures.peak_bytes = levels.peak_bytes;
        figures.floor_bytes = levels.floor_bytes;
        ARRAY_PUSH(space->steps, figures);
    }
    free(before.steps.items);
}

/* Both have the same steps and spaces, in the same order. */
static void move_process(struct process_model *process, const struct process_model *moved)
{
    for (size_t i = 0; i < process->steps.count; i++) {
        process->steps.items[i].begin_us = moved->steps.items[i].begin_us;
        process->steps.items[i].duration_us = moved->steps.items[i].duration_us;
    }
    for (size_t i = 0; i < process->spaces.count; i++) {
        if (process->spaces.items[i].kind == SPACE_DEVICE)
            move_space(&process->spaces.items[i], process, &moved->spaces.items[i]);
    }
}

/* Where events are missing, the second analysis has no sum over the processes for all of the run.
 */
static void move_job_peak(struct named_peak *peak, const struct model *model,
                          const struct model *moved, bool events_are_missing)
{
    for (size_t i = 0; i < moved->job_peaks.count && !events_are_missing; i++) {
        if (strcmp(moved->job_peaks.items[i].space, peak->space) == 0)
            peak->bytes = moved->job_peaks.items[i].bytes;
    }
    for (size_t i = 0; i < model->processes.count && events_are_missing; i++) {
        const struct process_model *process = &model->processes.items[i];
        for (size_t j = 0; j < process->spaces.count; j++) {
            const struct space_model *space = &process->spaces.items[j];
            if (space->name == peak->space && space->peak.bytes > peak->bytes)
                peak->bytes = space->peak.bytes;
        }
    }
}

void gpu_clock_end(struct gpu_clock *clock, struct model *model)
{
    bool events_are_missing = false;

    replay_until(clock, UINT64_MAX);
    struct model *moved = analysis_end(clock->analysis, &clock->outcome);
    for (size_t i = 0; i < model->processes.count; i++) {
        move_process(&model->processes.items[i], &moved->processes.items[i]);
        events_are_missing |= model->processes.items[i].partial;
    }
    for (size_t i = 0; i < model->job_peaks.count; i++) {
        if (kind_of_space(model->job_peaks.items[i].space) == SPACE_DEVICE)
            move_job_peak(&model->job_peaks.items[i], model, moved, events_are_missing);
    }
    model->on_gpu_clock = true;
    if (clock->given_up)
        warnings_add(&model->warnings,
                     (struct warning){WARNING_GPU_TIMES_MISSING, .count = clock->given_up});

    model_free(moved);
    job_clear(&clock->outcome.job);
    gpu_order_clear(&clock->order);
    map_clear(&clock->shadows);
    names_clear(&clock->kinds);
    free(clock);
}
