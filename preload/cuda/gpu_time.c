/* A mark is an event on a stream. Later hooks poll it, since the library has no thread.
 *
 * The driver gives only the time between two events. So each context has a reference: an event on a
 * stream of ours that is always idle, and is therefore reached when it is recorded. That time comes
 * as float milliseconds, which resolve a microsecond only up to eight seconds, and the two clocks
 * drift. So a mark gets a reference that is less than a second old. */
#include "gpu_time.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "gpu_events.h"
#include "query.h"
#include "record/environment.h"
#include "shared_state.h"
#include "spool/clock.h"
#include "table.h"

#define REFERENCE_LIFE_NS NS_PER_SECOND
#define REFERENCE_SPREAD_NS 50000
#define REFERENCE_TRIES 3
#define RECORDED_WITHIN_NS (100 * NS_PER_MS)
#define MAX_PENDING 16384 /* in one context */

/* Pending marks are sorted by their stream's lane and then by number, so a poll reads each lane
 * only up to the first that has not been reached. Two streams in one lane only delay that reading.
 */
#define LANE_SHIFT 48
#define LANES (1 << 15)

struct reference {
    uint64_t ns;
    size_t users; /* its marks, and its clock while it is the newest */
};

struct pending {
    CUevent event;
    struct reference *reference;
    uint64_t mark, asked_ns;
    const void *author; /* the address of its `last_stream` */
};

struct clock {
    struct owner owner;
    CUstream idle_stream;
    struct reference *newest;
    size_t pending_count;
    struct table spare;      /* event: nothing */
    struct table references; /* event: struct reference */
    struct table lanes;      /* stream: its lane */
    struct table pending;    /* lane and mark: struct pending */
};

struct gpu_time {
    struct lock lock;
    const void *sibling; /* NULL until a CUDA call has succeeded */
    unsigned pauses;
    bool has_ended;
    uint64_t last_mark, last_lane;
    struct table clocks; /* context: struct clock */
};

/* Looked up before the lock is taken. */
struct driver {
    __typeof__(cuStreamCreate) *create_stream;
    __typeof__(cuStreamIsCapturing) *is_capturing;
    __typeof__(cuEventCreate) *create_event;
    __typeof__(cuEventRecord) *record_event;
    __typeof__(cuEventElapsedTime) *time_between;
};

static void *_Atomic gpu_time_slot;

/* Of the thread's last stream-ordered call. Its boundaries go there too. */
static THREAD_LOCAL CUstream last_stream;

/* A mark that got no event. That is said later, since an answer must follow what it is about. */
static THREAD_LOCAL uint64_t hopeless_mark;

static void answer_hopeless_mark(void)
{
    if (hopeless_mark)
        record_gpu_reached(hopeless_mark, 0);
    hopeless_mark = 0;
}

/* Read like the other switches. */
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

static struct driver find_driver(const void *sibling)
{
    return (struct driver){
        .create_stream = DEFINITION_BESIDE(cuStreamCreate, sibling),
        .is_capturing = DEFINITION_BESIDE(cuStreamIsCapturing, sibling),
        .create_event = DEFINITION_BESIDE(cuEventCreate, sibling),
        .record_event = DEFINITION_BESIDE(cuEventRecord, sibling),
        .time_between = DEFINITION_BESIDE(cuEventElapsedTime, sibling),
    };
}

static void give_back(struct clock *clock, CUevent event)
{
    table_put(&clock->spare, (uintptr_t)event, 0);
}

/* NULL on a failure. */
static CUevent event_on(const struct driver *driver, struct clock *clock, CUstream stream)
{
    const void *spare = table_at_least(&clock->spare, 0);
    CUevent event = spare ? (CUevent)table_key(spare) : NULL;

    if (spare)
        table_remove(&clock->spare, (uintptr_t)event);
    else if (QUERY_WITH(driver->create_event, &event, CU_EVENT_DEFAULT))
        return NULL;
    if (QUERY_WITH(driver->record_event, event, stream) == CUDA_SUCCESS)
        return event;
    give_back(clock, event);
    return NULL;
}

static void drop_reference(struct clock *clock, struct reference *reference)
{
    if (reference && --reference->users == 0) {
        give_back(clock, (CUevent)table_key(reference));
        table_remove(&clock->references, table_key(reference));
    }
}

/* It tries again if the call was slow, as when the thread was preempted in it. */
static bool renew_reference(const struct driver *driver, struct clock *clock)
{
    if (!clock->idle_stream &&
        QUERY_WITH(driver->create_stream, &clock->idle_stream, CU_STREAM_NON_BLOCKING))
        return false;
    for (int tries = 0; tries < REFERENCE_TRIES; tries++) {
        uint64_t before = system_ns();
        CUevent event = event_on(driver, clock, clock->idle_stream);
        uint64_t after = system_ns();
        struct reference *reference =
            event ? TABLE_PUT(&clock->references, (uintptr_t)event, struct reference) : NULL;

        if (!reference)
            return false;
        *reference = (struct reference){.ns = after, .users = 1};
        drop_reference(clock, clock->newest);
        clock->newest = reference;
        if (after - before < REFERENCE_SPREAD_NS)
            break;
    }
    return true;
}

/* A time of 0 says that it will never be known. */
static void settle(struct clock *clock, const struct pending *pending, uint64_t ns)
{
    record_gpu_reached(pending->mark, ns);
    give_back(clock, pending->event);
    drop_reference(clock, pending->reference);
    table_remove(&clock->pending, table_key(pending));
    clock->pending_count--;
}

/* Another thread may be between giving a mark and recording what it is for. */
static bool may_be_early(const struct pending *pending)
{
    return pending->author != &last_stream && system_ns() - pending->asked_ns < RECORDED_WITHIN_NS;
}

static void poll_clock(const struct driver *driver, struct clock *clock, bool is_last_chance)
{
    const struct pending *pending;

    for (uint64_t from = 0; (pending = table_at_least(&clock->pending, from));) {
        float milliseconds = 0;
        int result = CUDA_ERROR_NOT_READY;

        if (is_last_chance || !may_be_early(pending))
            result = QUERY_WITH(driver->time_between, &milliseconds,
                                (CUevent)table_key(pending->reference), pending->event);
        /* A thread with no context may be unable to ask. */
        if (result == CUDA_ERROR_NOT_READY || result == CUDA_ERROR_INVALID_CONTEXT) {
            from = ((table_key(pending) >> LANE_SHIFT) + 1) << LANE_SHIFT;
            continue;
        }
        uint64_t ns = pending->reference->ns + (int64_t)((double)milliseconds * NS_PER_MS);
        if (ns < pending->asked_ns)
            ns = pending->asked_ns;
        settle(clock, pending, result == CUDA_SUCCESS ? ns : 0);
    }
}

static void give_up(struct clock *clock)
{
    TABLE_FOR_EACH(const struct pending, pending, &clock->pending)
        settle(clock, pending, 0);
}

static bool may_touch_events(const struct gpu_time *state)
{
    return state && !state->pauses && !state->has_ended;
}

/* NULL unless there is a driver to ask, and if `for_poll`, something to ask it. */
static const void *known_sibling(bool for_poll)
{
    LOCKED(struct gpu_time, state, gpu_time_slot);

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
    answer_hopeless_mark();

    const void *sibling = known_sibling(true);
    if (!sibling)
        return;

    struct driver driver = find_driver(sibling);
    RELAXED(relaxed, sibling);
    LOCKED(struct gpu_time, state, gpu_time_slot);
    if (relaxed.is_safe && may_touch_events(state)) {
        TABLE_FOR_EACH(struct clock, clock, &state->clocks)
            poll_clock(&driver, clock, is_last_chance);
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

    LOCKED(struct gpu_time, state, gpu_time_slot);
    if (!state)
        return;
    state->has_ended = true;
    TABLE_FOR_EACH(struct clock, clock, &state->clocks)
        give_up(clock);
}

/* By the first mark the driver has started, so this handler runs before those that stop it. */
static void arrange_last_poll(void)
{
    static atomic_bool is_arranged;

    if (!is_arranged && !atomic_exchange(&is_arranged, true)) {
        struct own_work work = own_work_begin();
        atexit(poll_at_exit);
        own_work_end(work);
    }
}

static bool add_pending(const struct driver *driver, struct gpu_time *state, struct clock *clock,
                        CUstream stream)
{
    CUstreamCaptureStatus status;

    /* A capture that began behind the hooks' back made no pause. */
    if (clock->pending_count == MAX_PENDING || QUERY_WITH(driver->is_capturing, stream, &status) ||
        status != CU_STREAM_CAPTURE_STATUS_NONE)
        return false;
    if ((!clock->newest || system_ns() - clock->newest->ns > REFERENCE_LIFE_NS) &&
        !renew_reference(driver, clock))
        return false;

    uint64_t *lane = TABLE_PUT(&clock->lanes, (uintptr_t)stream, uint64_t), asked_ns = system_ns();
    CUevent event = lane ? event_on(driver, clock, stream) : NULL;
    if (!event)
        return false;
    if (!*lane)
        *lane = state->last_lane++ % LANES + 1;

    struct pending *pending =
        TABLE_PUT(&clock->pending, *lane << LANE_SHIFT | state->last_mark, struct pending);
    if (!pending)
        return false;
    *pending = (struct pending){event, clock->newest, state->last_mark, asked_ns, &last_stream};
    clock->newest->users++;
    clock->pending_count++;
    return true;
}

/* With no stream, it takes the thread's last one if that still exists, and else the legacy one. */
static void mark(const void *sibling, CUstream stream)
{
    CUdevice device;

    /* A thread with no context has given the GPU nothing to do. */
    if (!QUERY(sibling, cuCtxGetDevice, &device))
        return;
    arrange_last_poll();

    struct owner owner = current_owner(sibling, device);
    struct driver driver = find_driver(sibling);
    RELAXED(relaxed, sibling);
    LOCKED(struct gpu_time, state, gpu_time_slot);
    if (!state)
        return;

    bool may_ask = relaxed.is_safe && may_touch_events(state);
    struct clock *clock =
        may_ask ? TABLE_PUT(&state->clocks, (uintptr_t)owner.context, struct clock) : NULL;
    if (clock) {
        clock->owner = owner;
        if (!stream)
            stream =
                table_get(&clock->lanes, (uintptr_t)last_stream) ? last_stream : CU_STREAM_LEGACY;
    }
    answer_hopeless_mark();
    record_gpu_mark(++state->last_mark);
    if (!clock || !add_pending(&driver, state, clock, stream))
        hopeless_mark = state->last_mark;
}

void gpu_time_mark_boundary(void)
{
    int saved = errno;
    const void *sibling = gpu_events_are_on() ? known_sibling(false) : NULL;

    if (sibling) {
        poll_clocks(false);
        mark(sibling, NULL);
    }
    errno = saved;
}

void gpu_events_mark(const struct call *call, CUstream stream)
{
    if (!gpu_events_are_on())
        return;

    int saved = errno;
    mark(call->real, stream ? stream : CU_STREAM_LEGACY);
    /* Where only the runtime's hooks run, the end of a stream is not seen. */
    last_stream = call->layer == LAYER_DRIVER || stream == CU_STREAM_PER_THREAD ? stream : NULL;
    errno = saved;
}

static void note_sibling(const void *sibling)
{
    LOCKED(struct gpu_time, state, gpu_time_slot);
    if (state)
        state->sibling = sibling;
}

void gpu_events_poll(const void *sibling)
{
    if (gpu_events_are_on()) {
        note_sibling(sibling);
        poll_keeping_errno(false);
    }
}

void gpu_events_pause(void)
{
    if (!gpu_events_are_on())
        return;
    poll_keeping_errno(true);

    LOCKED(struct gpu_time, state, gpu_time_slot);
    if (state)
        state->pauses++;
}

void gpu_events_resume(void)
{
    if (!gpu_events_are_on())
        return;

    LOCKED(struct gpu_time, state, gpu_time_slot);
    if (state && state->pauses)
        state->pauses--;
}

void gpu_events_end_with(const struct owner *ending)
{
    if (!gpu_events_are_on())
        return;

    int saved = errno;
    LOCKED(struct gpu_time, state, gpu_time_slot);
    if (!state)
        return;
    TABLE_FOR_EACH(struct clock, clock, &state->clocks) {
        if (ending && !ends_with(clock->owner, *ending))
            continue;
        give_up(clock);
        table_clear(&clock->spare);
        table_clear(&clock->references);
        table_clear(&clock->lanes);
        table_clear(&clock->pending);
        table_remove(&state->clocks, table_key(clock));
    }
    errno = saved;
}

void gpu_events_forget_stream(CUstream stream)
{
    LOCKED(struct gpu_time, state, gpu_time_slot);
    if (!state)
        return;
    TABLE_FOR_EACH(struct clock, clock, &state->clocks)
        table_remove(&clock->lanes, (uintptr_t)stream);
}
