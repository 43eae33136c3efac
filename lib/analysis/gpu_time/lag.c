/* Measures how far the GPU ran behind the host: the time from each marked event of a process until
 * the GPU reached it. */

#include <stdlib.h>

#include "analysis/core/observer.h"
#include "base/amounts.h"
#include "base/sorting.h"

#define DIGITS_LIMIT 10000 /* lags are rounded down to four significant digits */

struct unanswered_mark {
    uint64_t mark, time_us;
};

struct lag_count {
    uint64_t lag_us_plus_1, marks;
};

struct lag_tracker {
    struct lag model;
    struct map unanswered;
    struct map counts; /* by rounded lag, which keeps the map small */
    bool was_in_scope; /* before the current event */
};

static uint64_t rounded_down(uint64_t lag_us)
{
    uint64_t unit = 1;

    while (lag_us / unit >= DIGITS_LIMIT)
        unit *= 10;
    return lag_us - lag_us % unit;
}

static void add_mark(struct lag_tracker *tracker, const struct event *event)
{
    tracker->model.marks++;
    MAP_INSERT(struct unanswered_mark, &tracker->unanswered, event->gpu_mark)->time_us =
        event->time_us;
}

static void answer_mark(struct lag_tracker *tracker, const struct event *event)
{
    struct unanswered_mark *open =
        MAP_FIND(struct unanswered_mark, &tracker->unanswered, event->gpu_mark);

    if (!open)
        return;
    if (event->gpu_us) {
        uint64_t lag_us = excess_of(event->gpu_us, open->time_us);

        tracker->model.answered++;
        if (lag_us > tracker->model.largest_us)
            tracker->model.largest_us = lag_us;
        MAP_INSERT(struct lag_count, &tracker->counts, rounded_down(lag_us) + 1)->marks++;
    }
    MAP_REMOVE(&tracker->unanswered, open);
}

static void *begin_process(void *job_state, const struct process_context *context)
{
    struct lag_tracker *tracker = must_calloc(1, sizeof(*tracker));

    (void)job_state;
    tracker->was_in_scope = context->now->in_scope;
    return tracker;
}

static void on_event(void *state, const struct process_context *context, const struct event *event)
{
    struct lag_tracker *tracker = state;
    bool was_in_scope = tracker->was_in_scope;

    tracker->was_in_scope = context->now->in_scope;
    if (!event->gpu_mark)
        return;
    /* The event that ends a step is still part of that step. */
    if (event->kind == EVENT_GPU_REACHED)
        answer_mark(tracker, event);
    else if (context->now->in_scope || (was_in_scope && event->kind == EVENT_STEP_END))
        add_mark(tracker, event);
}

static int by_lag(const void *left, const void *right)
{
    const struct lag_count *a = left, *b = right;

    return compare_numbers(a->lag_us_plus_1, b->lag_us_plus_1);
}

static void end_process(void *state, const struct process_context *context,
                        struct process_model *process)
{
    struct lag_tracker *tracker = state;
    struct lag lag = tracker->model;
    ARRAY(struct lag_count) sorted = {0};

    (void)context;
    MAP_FOR_EACH(struct lag_count, count, &tracker->counts)
        ARRAY_PUSH(sorted, *count);
    if (sorted.count)
        qsort(sorted.items, sorted.count, sizeof(struct lag_count), by_lag);
    for (uint64_t i = 0, covered = 0; i < sorted.count && 2 * covered < lag.answered; i++) {
        covered += sorted.items[i].marks;
        lag.median_us = sorted.items[i].lag_us_plus_1 - 1;
    }
    free(sorted.items);
    map_clear(&tracker->counts);
    map_clear(&tracker->unanswered);
    free(tracker);
    process->lag = lag;
}

const struct observer lag_observer = {
    .begin = begin_process,
    .skips_heap_events = true,
    .event = on_event,
    .end = end_process,
};
