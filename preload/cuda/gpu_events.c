/* A mark is a CUDA event on a stream. Later hooks poll for it, because the library has no thread of
 * its own. */
#include "gpu_events.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "../gpu_boundary.h"
#include "event_clock.h"
#include "query.h"
#include "record/environment.h"
#include "shared_state.h"
#include "table.h"

struct gpu_events {
    struct lock lock;
    const void *sibling; /* NULL until a CUDA call has succeeded */
    unsigned pauses;
    bool has_ended;
    uint64_t last_mark;
    struct table clocks; /* context: struct clock */
};

static void *_Atomic gpu_events_slot;

/* The stream of the thread's last stream-ordered call. Its steps and ranges are marked on that
 * stream too. */
static THREAD_LOCAL CUstream last_stream;

/* A host function (a stream callback) may open a range, but must not call CUDA. It runs on one of
 * the driver's threads, which never makes a hooked call, so this flag stays false there. */
static THREAD_LOCAL bool has_called_cuda;

/* A mark for which no CUDA event could be recorded. That is reported later, because the report must
 * come after the record that the mark belongs to. */
static THREAD_LOCAL uint64_t failed_mark;

static void report_failed_mark(void)
{
    if (failed_mark)
        record_gpu_reached(failed_mark, 0);
    failed_mark = 0;
}

/* Accepts the same values as the switches in record/settings.c. */
static bool is_wanted(void)
{
    static _Atomic enum {
        UNREAD,
        OFF,
        ON
    } setting;

    if (setting == UNREAD) {
        const char *text = environment_get("MEMTRACE_GPU_TIME");
        bool is_on = text && strcmp(text, "0") && strcasecmp(text, "no") &&
                     strcasecmp(text, "off") && strcasecmp(text, "false");
        setting = is_on ? ON : OFF;
    }
    return setting == ON;
}

bool gpu_events_are_on(void)
{
    return record_is_on() && is_wanted();
}

static bool may_touch_events(const struct gpu_events *state)
{
    return state && !state->pauses && !state->has_ended;
}

/* Returns a CUDA function by which to find the driver, or NULL if none is known yet. With
 * `for_poll`, it also returns NULL unless there are marks to poll. */
static const void *known_sibling(bool for_poll)
{
    LOCKED(struct gpu_events, state, gpu_events_slot);

    if (!state || !for_poll)
        return state ? state->sibling : NULL;
    TABLE_FOR_EACH(const struct clock, clock, &state->clocks) {
        if (clock->pending_count && may_touch_events(state))
            return state->sibling;
    }
    return NULL;
}

static void poll_clocks(bool is_last_chance)
{
    report_failed_mark();

    const void *sibling = known_sibling(true);
    if (!sibling)
        return;

    struct driver driver = clock_find_driver(sibling);
    RELAXED(relaxed, sibling);
    LOCKED(struct gpu_events, state, gpu_events_slot);
    if (relaxed.is_safe && may_touch_events(state)) {
        TABLE_FOR_EACH(struct clock, clock, &state->clocks)
            clock_poll(&driver, clock, is_last_chance);
    }
}

static void poll_keeping_errno(bool is_last_chance)
{
    int saved = errno;

    poll_clocks(is_last_chance);
    errno = saved;
}

static void poll_at_exit(void)
{
    if (!gpu_events_are_on())
        return;
    poll_keeping_errno(true);

    LOCKED(struct gpu_events, state, gpu_events_slot);
    if (!state)
        return;
    state->has_ended = true;
    TABLE_FOR_EACH(struct clock, clock, &state->clocks)
        clock_give_up(clock);
}

/* The driver has started by the time of the first mark. So this exit handler is registered after
 * the driver's own, and runs before them. */
static void arrange_last_poll(void)
{
    static atomic_bool is_arranged;

    if (!is_arranged && !atomic_exchange(&is_arranged, true)) {
        struct own_work work = own_work_begin();
        atexit(poll_at_exit);
        own_work_end(work);
    }
}

/* If `stream` is NULL, this uses the thread's last stream if that still exists, and else the legacy
 * stream. */
static void mark(const void *sibling, CUstream stream)
{
    CUdevice device;

    /* A thread with no context has given the GPU nothing to do. */
    if (!context_device(sibling, &device)) {
        if (!HAS_QUERY(sibling, cuCtxGetDevice))
            record_loss("The CUDA driver has no cuCtxGetDevice, so GPU times (MEMTRACE_GPU_TIME) "
                        "are not recorded. Use a complete NVIDIA driver.");
        return;
    }
    arrange_last_poll();

    struct context_owner owner = current_owner(sibling, device);
    struct driver driver = clock_find_driver(sibling);
    RELAXED(relaxed, sibling);
    LOCKED(struct gpu_events, state, gpu_events_slot);
    if (!state)
        return;

    bool may_ask = relaxed.is_safe && may_touch_events(state);
    struct clock *clock =
        may_ask ? TABLE_PUT(&state->clocks, (uintptr_t)owner.context, struct clock) : NULL;
    if (clock) {
        clock->owner = owner;
        if (!stream)
            stream = table_get(&clock->stream_ids, (uintptr_t)last_stream) ? last_stream
                                                                           : CU_STREAM_LEGACY;
    }
    report_failed_mark();
    record_gpu_mark(++state->last_mark);
    if (!clock || !clock_add_mark(&driver, clock, stream, state->last_mark))
        failed_mark = state->last_mark;
}

void gpu_events_mark_boundary(void)
{
    int saved = errno;
    const void *sibling = has_called_cuda && gpu_events_are_on() ? known_sibling(false) : NULL;

    if (sibling) {
        poll_clocks(false);
        mark(sibling, NULL);
    }
    errno = saved;
}

void gpu_events_mark(const struct cuda_call *call, CUstream stream)
{
    if (!gpu_events_are_on())
        return;

    int saved = errno;
    mark(call->real, stream ? stream : CU_STREAM_LEGACY);
    /* If only the runtime's hooks run, the destruction of a stream is not seen, so the stream is
     * not remembered. */
    last_stream = call->api == API_DRIVER || stream == CU_STREAM_PER_THREAD ? stream : NULL;
    errno = saved;
}

static void note_sibling(const void *sibling)
{
    LOCKED(struct gpu_events, state, gpu_events_slot);
    if (state)
        state->sibling = sibling;
}

void gpu_events_poll(const void *sibling)
{
    if (gpu_events_are_on()) {
        has_called_cuda = true;
        note_sibling(sibling);
        poll_keeping_errno(false);
    }
}

void gpu_events_pause(void)
{
    if (!gpu_events_are_on())
        return;
    poll_keeping_errno(true);

    LOCKED(struct gpu_events, state, gpu_events_slot);
    if (state)
        state->pauses++;
}

void gpu_events_resume(void)
{
    if (!gpu_events_are_on())
        return;

    LOCKED(struct gpu_events, state, gpu_events_slot);
    if (state && state->pauses)
        state->pauses--;
}

void gpu_events_end_with(const struct context_owner *ending)
{
    if (!gpu_events_are_on())
        return;

    int saved = errno;
    LOCKED(struct gpu_events, state, gpu_events_slot);
    if (!state)
        return;
    TABLE_FOR_EACH(struct clock, clock, &state->clocks) {
        if (ending && !ends_with(clock->owner, *ending))
            continue;
        clock_end(clock);
        table_remove(&state->clocks, table_key(clock));
    }
    errno = saved;
}

void gpu_events_forget_stream(CUstream stream)
{
    LOCKED(struct gpu_events, state, gpu_events_slot);
    if (!state)
        return;
    TABLE_FOR_EACH(struct clock, clock, &state->clocks)
        table_remove(&clock->stream_ids, (uintptr_t)stream);
}
