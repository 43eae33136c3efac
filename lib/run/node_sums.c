#include "run/node_sums.h"

#include <stdlib.h>

#include "base/heap.h"
#include "base/sorting.h"
#include "query/importance.h"
#include "run/reopen.h"
#include "steps/stream.h"

/* One trace. It is open only while the replay is within its lifetime. */
struct source {
    const struct node_trace *trace;
    uint64_t origin_us;
    struct trace_reader *reader;
    struct step_plans plans;
    struct step_stream *stream;
    struct event next;
    struct stepped_process *next_process;
    struct summands pss;
    bool is_lost; /* after a gap its levels could be too high, so it counts no more */
    ARRAY(struct summands *) processes; /* those that have begun; NULL once one has ended */
};

struct source_process {
    struct summands summands;
    size_t place; /* in its source's list */
};

struct interval {
    uint64_t begin_us, end_us;
};

struct node_replay {
    struct node_sums result;
    bool by_step;

    /* The process with the most steps sets the node's pace. */
    const struct process_model *pace;
    const struct source *pace_source;
    size_t next_step;
    uint32_t steps_begun;

    bool has_windows;
    ARRAY(struct interval) windows; /* the steps in scope, in order of their begin */
    size_t next_window;
    uint64_t window_end_us;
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

/* Marks give the exact order. Other steps were found by the analysis, and have only their times. */
static void follow_steps(struct node_replay *replay, const struct source *source, uint64_t now_us)
{
    const struct process_model *pace = replay->pace;
    const struct event *event = &source->next;

    if (pace->stepping.source == STEPS_API) {
        if (source == replay->pace_source && event->process &&
            event->process->ledger.number == pace->number)
            begin_step(replay, event->process->ledger.step_count);
        return;
    }
    for (; replay->next_step < pace->steps.count; replay->next_step++) {
        const struct step *step = &pace->steps.items[replay->next_step];
        if (replay->pace_source->origin_us + step->begin_us > now_us)
            break;
        begin_step(replay, step->index + 1);
    }
}

static void follow_windows(struct node_replay *replay, uint64_t now_us)
{
    for (; replay->next_window < replay->windows.count; replay->next_window++) {
        const struct interval *window = &replay->windows.items[replay->next_window];
        if (window->begin_us > now_us)
            break;
        sums_pause(&replay->result.sums, false);
        if (window->end_us > replay->window_end_us)
            replay->window_end_us = window->end_us;
    }
    sums_pause(&replay->result.sums, now_us > replay->window_end_us);
}

static void drop_process(struct sums *sums, struct source *source, size_t place)
{
    if (!source->processes.items[place])
        return;
    sums_leave(sums, source->processes.items[place]);
    free(source->processes.items[place]);
    source->processes.items[place] = NULL;
}

static void take_event(struct node_replay *replay, struct source *source)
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
    struct source_process *process = source->next_process->user;
    if (event->kind == EVENT_PROCESS_BEGIN) {
        source->next_process->user = process = must_calloc(1, sizeof(*process));
        process->place = source->processes.count;
        ARRAY_PUSH(source->processes, &process->summands);
        replay->result.is_partial |= event->process->wrapped;
    } else if (event->kind == EVENT_PROCESS_END) {
        drop_process(sums, source, process->place);
    } else {
        sums_event(sums, &process->summands, event);
    }
}

static void close_source(struct node_replay *replay, struct source *source)
{
    for (size_t i = 0; i < source->processes.count; i++)
        drop_process(&replay->result.sums, source, i);
    free(source->processes.items);
    sums_leave(&replay->result.sums, &source->pss);
    if (source->reader) {
        step_stream_close(source->stream);
        trace_reader_close(source->reader);
    }
}

/* Returns false at the source's end. */
static bool advance(struct node_replay *replay, struct source *source)
{
    if (source->reader) {
        uint64_t now_us = source->origin_us + source->next.time_us;

        if (replay->pace)
            follow_steps(replay, source, now_us);
        if (replay->has_windows)
            follow_windows(replay, now_us);
        take_event(replay, source);
    } else if ((source->reader = trace_reopen(source->trace->path))) {
        trace_reader_give_job_pss(source->reader);
        source->stream = step_stream_open(source->reader, &source->plans);
    } else {
        replay->result.is_partial = true;
        return false;
    }
    return !source->is_lost &&
           step_stream_next(source->stream, &source->next, &source->next_process);
}

static int by_begin(const void *left, const void *right)
{
    const struct interval *a = left, *b = right;

    return compare_numbers(a->begin_us, b->begin_us);
}

static bool sets_pace(const struct process_model *process, const struct process_model *pace)
{
    if (!process->step_count || process->member.is_launcher)
        return false;
    if (!pace || steps_weight(process) != steps_weight(pace))
        return !pace || steps_weight(process) > steps_weight(pace);
    return process->step_count > pace->step_count;
}

static void note_steps(struct node_replay *replay, const struct source *source,
                       const struct process_model *process)
{
    if (sets_pace(process, replay->pace)) {
        replay->pace = process;
        replay->pace_source = source;
    }
    for (size_t i = 0; replay->has_windows && i < process->steps.count; i++) {
        const struct step *step = &process->steps.items[i];
        uint64_t begin_us = source->origin_us + step->begin_us;
        ARRAY_PUSH(replay->windows, (struct interval){begin_us, begin_us + step->duration_us});
    }
}

struct node_sums sum_node(const struct node_trace *traces, size_t count, bool by_step)
{
    const struct scope *scope = &traces[0].model->scope;
    struct node_replay replay = {.by_step = by_step, .has_windows = scope->some_steps};
    struct source *sources = must_calloc(count, sizeof(*sources));
    struct heap by_time = {0};

    replay.result.sums.min_size = scope->min_size;
    for (size_t i = 0; i < count; i++) {
        const struct model *model = traces[i].model;

        sources[i].trace = &traces[i];
        sources[i].origin_us = model->run.traces.items[0].start_unix_us;
        for (size_t j = 0; j < model->processes.count; j++)
            note_steps(&replay, &sources[i], &model->processes.items[j]);
        heap_push(&by_time, sources[i].origin_us, &sources[i]);
    }
    if (replay.windows.count)
        qsort(replay.windows.items, replay.windows.count, sizeof(struct interval), by_begin);
    while (by_time.entries.count) {
        struct source *source = by_time.entries.items[0].item;

        if (!advance(&replay, source)) {
            close_source(&replay, source);
            heap_pop(&by_time);
        } else if (source->origin_us + source->next.time_us != by_time.entries.items[0].key) {
            heap_rekey(&by_time, source->origin_us + source->next.time_us);
        }
    }
    close_step(&replay);
    replay.result.has_steps = replay.pace != NULL;
    free(by_time.entries.items);
    free(replay.windows.items);
    free(sources);
    return replay.result;
}

void node_sums_clear(struct node_sums *node)
{
    sums_clear(&node->sums);
    free(node->step_peaks.items);
}
