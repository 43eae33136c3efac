#include "run/node_sums.h"

#include <stdlib.h>

#include "base/heap.h"
#include "query/importance.h"
#include "run/read.h"
#include "steps/prescan.h"
#include "steps/stream.h"

/* One trace. It is open only from its first event to its last. */
struct replayed_trace {
    const struct node_trace *trace;
    uint64_t origin_us;
    struct trace_reader *reader;
    struct step_stream *stream;
    struct event next;
    struct stepped_process *next_process;
    struct summands pss;
    bool is_lost; /* after a gap its levels could be too high, so it is no longer counted */
    ARRAY(struct summed_process *) processes; /* those that have begun; NULL once one has ended */
};

struct summed_process {
    struct summands summands;
    size_t place; /* in its source's list */
    bool in_scope;
};

struct node_replay {
    struct node_sums result;
    bool by_step;

    /* The node's steps are those of one process: the one with the most trusted kind of steps, and
     * then with the most. */
    const struct process_model *main_process;
    const struct replayed_trace *main_source;
    uint32_t steps_begun;

    const struct scope *scope;
    size_t processes_in_scope; /* with --steps, the sums set peaks only while there is one */
};

static void close_step(struct node_replay *replay)
{
    const struct sum_table *spaces = &replay->result.sums.spaces;

    for (uint32_t i = 0; replay->by_step && i < spaces->of.count; i++) {
        struct step_peak peak = {i, replay->steps_begun, spaces->of.items[i].recent_bytes};
        if (peak.bytes)
            ARRAY_PUSH(replay->result.step_peaks, peak);
    }
}

static void begin_step(struct node_replay *replay, uint32_t steps_begun)
{
    if (steps_begun <= replay->steps_begun)
        return;
    close_step(replay);
    replay->steps_begun = steps_begun;
    sums_restart(&replay->result.sums);
}

static void set_in_scope(struct node_replay *replay, struct summed_process *process, bool in_scope)
{
    replay->processes_in_scope += (size_t)in_scope - (size_t)process->in_scope;
    process->in_scope = in_scope;
    sums_pause(&replay->result.sums, !replay->processes_in_scope);
}

static void follow_steps(struct node_replay *replay, const struct replayed_trace *source)
{
    const struct stepped_process *stepped = source->next_process;

    if (source == replay->main_source &&
        stepped->replayed->ledger.number == replay->main_process->number)
        begin_step(replay, stepped->step_count);
    if (replay->scope->some_steps)
        set_in_scope(replay, stepped->user, scope_has_step(replay->scope, open_step_of(stepped)));
}

static void drop_process(struct node_replay *replay, struct replayed_trace *source, size_t place)
{
    struct summed_process *process = source->processes.items[place];

    if (!process)
        return;
    if (process->in_scope)
        set_in_scope(replay, process, false);
    sums_leave(&replay->result.sums, &process->summands);
    free(process);
    source->processes.items[place] = NULL;
}

static void take_event(struct node_replay *replay, struct replayed_trace *source)
{
    const struct event *event = &source->next;
    struct sums *sums = &replay->result.sums;

    if (event->kind == EVENT_GAP) {
        source->is_lost = replay->result.is_partial = true;
        return;
    }
    if (event->kind == EVENT_JOB_PSS) {
        sums_sample(sums, &source->pss, PSS_LEVEL, event->made.size);
        return;
    }
    struct summed_process *process = source->next_process->user;
    if (event->kind == EVENT_PROCESS_BEGIN) {
        source->next_process->user = process = must_calloc(1, sizeof(*process));
        process->place = source->processes.count;
        ARRAY_PUSH(source->processes, process);
        replay->result.is_partial |= event->process->wrapped;
    }
    follow_steps(replay, source);
    if (event->kind == EVENT_PROCESS_END)
        drop_process(replay, source, process->place);
    else
        sums_event(sums, &process->summands, event);
}

static void close_source(struct node_replay *replay, struct replayed_trace *source)
{
    for (size_t i = 0; i < source->processes.count; i++)
        drop_process(replay, source, i);
    free(source->processes.items);
    sums_leave(&replay->result.sums, &source->pss);
    if (source->reader) {
        step_stream_close(source->stream);
        trace_reader_close(source->reader);
    }
}

/* Returns false at the source's end. */
static bool advance(struct node_replay *replay, struct replayed_trace *source)
{
    if (source->reader) {
        take_event(replay, source);
    } else if ((source->reader = trace_reopen(source->trace->path))) {
        trace_reader_give_job_pss(source->reader);
        prescan_again_if_wrapped(source->trace->plans, source->reader);
        source->stream = step_stream_open(source->reader, source->trace->plans);
    } else {
        replay->result.is_partial = true;
        return false;
    }
    return !source->is_lost &&
           step_stream_next(source->stream, &source->next, &source->next_process);
}

static bool has_better_steps(const struct process_model *process,
                             const struct process_model *main_process)
{
    if (!process->step_count || process->member.is_launcher)
        return false;
    if (!main_process || steps_weight(process) != steps_weight(main_process))
        return !main_process || steps_weight(process) > steps_weight(main_process);
    return process->step_count > main_process->step_count;
}

struct node_sums sum_node(const struct node_trace *traces, size_t count, bool by_step)
{
    const struct scope *scope = &traces[0].model->scope;
    struct node_replay replay = {.by_step = by_step, .scope = scope};
    struct replayed_trace *sources = must_calloc(count, sizeof(*sources));
    struct heap by_time = {0};

    replay.result.sums.min_size = scope->min_size;
    replay.result.sums.is_paused = scope->some_steps;
    for (size_t i = 0; i < count; i++) {
        const struct model *model = traces[i].model;

        sources[i].trace = &traces[i];
        sources[i].origin_us = model->run.traces.items[0].start_unix_us;
        for (size_t j = 0; j < model->processes.count; j++) {
            if (has_better_steps(&model->processes.items[j], replay.main_process)) {
                replay.main_process = &model->processes.items[j];
                replay.main_source = &sources[i];
            }
        }
        heap_push(&by_time, sources[i].origin_us, &sources[i]);
    }
    while (by_time.entries.count) {
        struct replayed_trace *source = by_time.entries.items[0].item;

        if (!advance(&replay, source)) {
            close_source(&replay, source);
            heap_pop(&by_time);
        } else if (source->origin_us + source->next.time_us != by_time.entries.items[0].key) {
            heap_rekey(&by_time, source->origin_us + source->next.time_us);
        }
    }
    close_step(&replay);
    replay.result.has_steps = replay.main_process != NULL;
    free(by_time.entries.items);
    free(sources);
    return replay.result;
}

void node_sums_clear(struct node_sums *node)
{
    sums_clear(&node->sums);
    free(node->step_peaks.items);
}
