/* The Trace Event format, in JSON, which Perfetto and chrome://tracing both read. */
#include <inttypes.h>
#include <stdlib.h>

#include "export/exports.h"
#include "text/file_names.h"

/* A viewer holds every sample in memory. So after this many samples of one counter, each window of
 * time keeps only its lowest, highest and last. */
#define EXACT_SAMPLES 100000
#define WINDOW_US 1000

/* Made-up process and thread ids start above every id that Linux can give. */
#define FIRST_SPARE_ID (1 << 23)
#define STEPS_THREAD_OF(number) (FIRST_SPARE_ID + 2 * (number))
#define SPARE_PID_OF(number) (FIRST_SPARE_ID + 2 * (number) + 1)

struct counter_sample {
    uint64_t serial, time_us, bytes;
};

struct counter {
    const char *name; /* NULL if the space is not selected */
    struct counter_sample last;
    bool has_window;
    struct counter_sample lowest, highest;
};

struct open_ranges {
    uint64_t thread_plus_1;
    uint64_t count;
};

struct track_set {
    struct event_export *export;
    uint64_t origin_us;
    uint64_t pid, steps_thread;
    ARRAY(struct counter) counters;
    struct map ranges;
    uint64_t latest_us;
};

/* Opens an event's object, which the caller closes. */
static struct json_writer *begin_event(const struct track_set *tracks, const char *phase,
                                       const char *name, uint64_t time_us)
{
    struct json_writer *json = &tracks->export->json;

    json_begin_object(json, NULL, JSON_FLAT);
    json_put_text(json, "ph", phase);
    if (name)
        json_put_text(json, "name", name);
    json_put_number(json, "ts", tracks->origin_us + time_us);
    json_put_number(json, "pid", tracks->pid);
    return json;
}

static void end_with_bytes(struct json_writer *json, uint64_t bytes)
{
    json_begin_object(json, "args", JSON_FLAT);
    json_put_number(json, "bytes", bytes);
    json_end_object(json);
    json_end_object(json);
}

static void name_track(const struct track_set *tracks, const char *what, const char *name)
{
    struct json_writer *json = begin_event(tracks, "M", what, 0);

    json_put_number(json, "tid", tracks->steps_thread);
    json_begin_object(json, "args", JSON_FLAT);
    json_put_text(json, "name", name);
    json_end_object(json);
    json_end_object(json);
}

static void name_process(const struct track_set *tracks, const struct process *ledger)
{
    char *script = script_name((const char *const *)ledger->command.items, ledger->command.count);
    char *name = ledger->rank == NO_RANK ? must_format("%s (pid %" PRIu32 ")", script, ledger->pid)
                                         : must_format("%s, rank %" PRId64 " (pid %" PRIu32 ")",
                                                       script, ledger->rank, ledger->pid);

    name_track(tracks, "process_name", name);
    free(name);
    free(script);
}

static void *begin(void *shared, const struct process_context *context)
{
    struct event_export *export = shared;
    const struct process *ledger = &context->process->ledger;

    if (!selection_has_process(export->selection, ledger->pid, ledger->rank))
        return NULL;
    if (!export->processes) {
        export->json.out = export->out;
        json_begin_object(&export->json, NULL, JSON_LINES);
        json_begin_array(&export->json, "traceEvents", JSON_LINES);
    }

    /* An exec, or another node, gives a second process the same pid. */
    bool pid_is_taken = MAP_FIND(uint64_t, &export->pids, (uint64_t)ledger->pid + 1);
    uint64_t number = export->processes++;
    struct track_set *tracks = must_calloc(1, sizeof(*tracks));
    *tracks = (struct track_set){
        .export = export,
        .origin_us = context->request->origin_us,
        .pid = pid_is_taken ? SPARE_PID_OF(number) : ledger->pid,
        .steps_thread = STEPS_THREAD_OF(number),
    };
    MAP_INSERT(uint64_t, &export->pids, (uint64_t)ledger->pid + 1);
    name_process(tracks, ledger);
    return tracks;
}

void event_export_end(struct event_export *export)
{
    if (export->json.out) {
        json_end_array(&export->json);
        json_end_object(&export->json);
    }
    map_clear(&export->pids);
    *export = (struct event_export){0};
}

/* ---- Counters */

static void put_sample(const struct track_set *tracks, const struct counter *counter,
                       struct counter_sample sample)
{
    end_with_bytes(begin_event(tracks, "C", counter->name, sample.time_us), sample.bytes);
}

static void close_window(const struct track_set *tracks, struct counter *counter)
{
    bool rises = counter->lowest.serial < counter->highest.serial;
    struct counter_sample kept[] = {rises ? counter->lowest : counter->highest,
                                    rises ? counter->highest : counter->lowest, counter->last};

    for (size_t i = 0; counter->has_window && i < COUNT_OF(kept); i++) {
        if (!i || kept[i].serial != kept[i - 1].serial)
            put_sample(tracks, counter, kept[i]);
    }
    counter->has_window = false;
}

static void close_windows(struct track_set *tracks)
{
    for (size_t i = 0; i < tracks->counters.count; i++)
        close_window(tracks, &tracks->counters.items[i]);
}

static struct counter *counter_at(struct track_set *tracks, const struct process_context *context,
                                  size_t index)
{
    while (tracks->counters.count <= index) {
        const char *name = context->spaces[tracks->counters.count].model.name;
        bool is_selected = selection_has_space(tracks->export->selection, name);
        ARRAY_PUSH(tracks->counters, (struct counter){.name = is_selected ? name : NULL});
    }
    return &tracks->counters.items[index];
}

static void sample_space(struct track_set *tracks, const struct process_context *context,
                         size_t index)
{
    if (index >= context->space_count || !context->now->in_scope)
        return;
    struct counter *counter = counter_at(tracks, context, index);
    struct counter_sample sample = {counter->last.serial + 1, context->now->time_us,
                                    context->spaces[index].live_bytes};

    if (!counter->name || sample.bytes == counter->last.bytes)
        return;
    if (sample.serial <= EXACT_SAMPLES ||
        sample.time_us / WINDOW_US != counter->last.time_us / WINDOW_US)
        close_window(tracks, counter);
    if (!counter->has_window || sample.bytes < counter->lowest.bytes)
        counter->lowest = sample;
    if (!counter->has_window || sample.bytes > counter->highest.bytes)
        counter->highest = sample;
    counter->last = sample;
    counter->has_window = true;
}

/* Windows are closed at each step boundary, so every step keeps its highest and lowest level. */
static void sample_all(struct track_set *tracks, const struct process_context *context)
{
    close_windows(tracks);
    for (size_t i = 0; i < context->space_count; i++)
        sample_space(tracks, context, i);
}

/* ---- Slices */

static void put_range_edge(const struct track_set *tracks, const char *name, uint64_t thread,
                           uint64_t time_us)
{
    struct json_writer *json = begin_event(tracks, name ? "B" : "E", name, time_us);

    json_put_text(json, "cat", "range");
    json_put_number(json, "tid", thread ? thread : tracks->pid);
    json_end_object(json);
}

/* A range is shown if it begins in scope, or within one that is shown. */
static void follow_range(struct track_set *tracks, const struct process_context *context,
                         const struct event *event)
{
    struct open_ranges *open =
        MAP_INSERT(struct open_ranges, &tracks->ranges, (uint64_t)event->thread + 1);
    bool pushes = event->kind == EVENT_RANGE_PUSH;

    if (!open->count && !(pushes && context->now->in_scope))
        return;
    open->count = pushes ? open->count + 1 : open->count - 1;
    put_range_edge(tracks, pushes ? event->text : NULL, event->thread, event->time_us);
}

static void close_ranges(struct track_set *tracks, uint64_t time_us)
{
    MAP_FOR_EACH(struct open_ranges, open, &tracks->ranges) {
        for (; open->count; open->count--)
            put_range_edge(tracks, NULL, open->thread_plus_1 - 1, time_us);
    }
}

static void put_failure(struct track_set *tracks, const struct process_context *context,
                        const struct event *event)
{
    const char *space = counter_at(tracks, context, event->made.space)->name;

    if (!space || !context->now->in_scope)
        return;
    char *name = must_format("allocation failed in %s", space);
    struct json_writer *json = begin_event(tracks, "i", name, event->time_us);
    json_put_text(json, "cat", "failure");
    json_put_text(json, "s", "t");
    json_put_number(json, "tid", event->thread ? event->thread : tracks->pid);
    end_with_bytes(json, event->made.size);
    free(name);
}

static void put_slice(const struct track_set *tracks, const char *category, const char *name,
                      uint64_t begin_us, uint64_t duration_us)
{
    struct json_writer *json = begin_event(tracks, "X", name, begin_us);

    json_put_text(json, "cat", category);
    json_put_number(json, "tid", tracks->steps_thread);
    json_put_number(json, "dur", duration_us);
    json_end_object(json);
}

static void put_steps(const struct track_set *tracks, const struct model *model,
                      const struct process_model *process)
{
    if (process->steps.count)
        name_track(tracks, "thread_name", "steps");
    for (size_t i = 0; i < process->steps.count; i++) {
        const struct step *step = &process->steps.items[i];
        char *name = must_format("step %" PRIu32 " (%s)", step->index, step_kind(model, step));

        put_slice(tracks, "step", name, step->begin_us, step->duration_us);
        free(name);
    }
    for (size_t i = 0; i < process->step_info.evaluations.count; i++) {
        const struct evaluation *evaluation = &process->step_info.evaluations.items[i];
        put_slice(tracks, "evaluation", "evaluation", evaluation->begin_us,
                  evaluation->end_us - evaluation->begin_us);
    }
}

static void follow_event(void *state, const struct process_context *context,
                         const struct event *event)
{
    struct track_set *tracks = state;

    if (event->kind == EVENT_FREE)
        sample_space(tracks, context, event->freed.space);
    else if (event->kind == EVENT_ALLOC ||
             (event->kind == EVENT_REPLACE && !(event->made.traits & BLOCK_FIRST_PIECE)))
        sample_space(tracks, context, event->made.space);
    else if (event->kind == EVENT_RANGE_PUSH || event->kind == EVENT_RANGE_POP)
        follow_range(tracks, context, event);
    else if (event->kind == EVENT_FAILURE)
        put_failure(tracks, context, event);
    else if (event->kind == EVENT_RESUME)
        close_ranges(tracks, tracks->latest_us);
    if (event->kind == EVENT_STEP_BEGIN || event->kind == EVENT_STEP_END ||
        event->kind == EVENT_RESUME)
        sample_all(tracks, context);
    tracks->latest_us = event->time_us;
}

static void end(void *state, const struct process_context *context, struct process_model *process)
{
    struct track_set *tracks = state;

    close_windows(tracks);
    close_ranges(tracks, context->now->time_us);
    put_steps(tracks, context->model, process);
    map_clear(&tracks->ranges);
    free(tracks->counters.items);
    free(tracks);
}

const struct observer perfetto_observer = {.begin = begin, .event = follow_event, .end = end};
