/* The driver gives only the time between two events. So each context has a reference event, on a
 * stream of ours that is always idle. The GPU reaches that event as soon as it is recorded, so its
 * host time is known.
 *
 * The driver gives times as float milliseconds, which resolve a microsecond only up to eight
 * seconds, and the two clocks drift apart. So each mark uses a reference that is less than a second
 * old. */
#include "event_clock.h"

#include "query.h"
#include "spool/clock.h"

#define REFERENCE_LIFE_NS NS_PER_SECOND
#define REFERENCE_SPREAD_NS 50000
#define REFERENCE_TRIES 3
#define RECORDED_WITHIN_NS (100 * NS_PER_MS)
#define MAX_PENDING 16384 /* in one context */

/* Pending marks are sorted by their stream's id and then by number, so a poll reads each stream's
 * marks only up to the first that has not been reached. Ids wrap around. If two streams share one,
 * their marks are only read later. */
#define STREAM_ID_SHIFT 48
#define STREAM_IDS (1 << 15)

struct reference {
    uint64_t ns;
    size_t users; /* its marks, plus 1 while it is the clock's newest */
};

struct pending {
    CUevent event;
    struct reference *reference;
    uint64_t mark, asked_ns;
    const void *author; /* its thread's `thread_tag` */
};

static THREAD_LOCAL char thread_tag;

struct driver clock_find_driver(const void *sibling)
{
    __auto_type time_between = DEFINITION_BESIDE(cuEventElapsedTime, sibling);

    /* The _v2 function has the same prototype, but older headers do not declare it. */
    if (!time_between)
        time_between = definition_for("cuEventElapsedTime_v2", sibling);
    return (struct driver){
        .create_stream = DEFINITION_BESIDE(cuStreamCreate, sibling),
        .is_capturing = DEFINITION_BESIDE(cuStreamIsCapturing, sibling),
        .create_event = DEFINITION_BESIDE(cuEventCreate, sibling),
        .record_event = DEFINITION_BESIDE(cuEventRecord, sibling),
        .time_between = time_between,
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

/* Records a new reference event. It tries again if the call was slow, as when the thread was
 * preempted, because the event's time is then uncertain. */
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

/* Records when the GPU reached the mark, and forgets it. A time of 0 means that this will never be
 * known. */
static void resolve_mark(struct clock *clock, const struct pending *pending, uint64_t ns)
{
    record_gpu_reached(pending->mark, ns);
    give_back(clock, pending->event);
    drop_reference(clock, pending->reference);
    table_remove(&clock->pending, table_key(pending));
    clock->pending_count--;
}

/* Another thread may have taken this mark and not yet recorded the event that it belongs to. The
 * time must not be recorded before that event. */
static bool may_be_early(const struct pending *pending)
{
    return pending->author != &thread_tag && system_ns() - pending->asked_ns < RECORDED_WITHIN_NS;
}

void clock_poll(const struct driver *driver, struct clock *clock, bool is_last_chance)
{
    const struct pending *pending;

    for (uint64_t from = 0; (pending = table_at_least(&clock->pending, from));) {
        float milliseconds = 0;
        int result = CUDA_ERROR_NOT_READY;

        if (is_last_chance || !may_be_early(pending))
            result = QUERY_WITH(driver->time_between, &milliseconds,
                                (CUevent)table_key(pending->reference), pending->event);
        /* A thread that has no context, or is in a host function, may be unable to ask. So the mark
         * stays pending. */
        if (result == CUDA_ERROR_NOT_READY || result == CUDA_ERROR_INVALID_CONTEXT ||
            result == CUDA_ERROR_NOT_PERMITTED) {
            from = ((table_key(pending) >> STREAM_ID_SHIFT) + 1) << STREAM_ID_SHIFT;
            continue;
        }
        uint64_t ns = pending->reference->ns + (int64_t)((double)milliseconds * NS_PER_MS);
        if (ns < pending->asked_ns)
            ns = pending->asked_ns;
        resolve_mark(clock, pending, result == CUDA_SUCCESS ? ns : 0);
    }
}

void clock_give_up(struct clock *clock)
{
    TABLE_FOR_EACH(const struct pending, pending, &clock->pending)
        resolve_mark(clock, pending, 0);
}

/* A driver without cuStreamIsCapturing does not support captures. */
static bool may_be_capturing(const struct driver *driver, CUstream stream)
{
    CUstreamCaptureStatus status;

    return driver->is_capturing && (QUERY_WITH(driver->is_capturing, stream, &status) ||
                                    status != CU_STREAM_CAPTURE_STATUS_NONE);
}

bool clock_add_mark(const struct driver *driver, struct clock *clock, CUstream stream,
                    uint64_t mark)
{
    /* The stream is checked, because a capture that no hook saw has not paused the events. */
    if (clock->pending_count == MAX_PENDING || may_be_capturing(driver, stream))
        return false;
    if ((!clock->newest || system_ns() - clock->newest->ns > REFERENCE_LIFE_NS) &&
        !renew_reference(driver, clock))
        return false;

    uint64_t *stream_id = TABLE_PUT(&clock->stream_ids, (uintptr_t)stream, uint64_t),
             asked_ns = system_ns();
    CUevent event = stream_id ? event_on(driver, clock, stream) : NULL;
    if (!event)
        return false;
    if (!*stream_id)
        *stream_id = clock->last_stream_id++ % STREAM_IDS + 1;

    struct pending *pending =
        TABLE_PUT(&clock->pending, *stream_id << STREAM_ID_SHIFT | mark, struct pending);
    if (!pending)
        return false;
    *pending = (struct pending){event, clock->newest, mark, asked_ns, &thread_tag};
    clock->newest->users++;
    clock->pending_count++;
    return true;
}

void clock_end(struct clock *clock)
{
    clock_give_up(clock);
    table_clear(&clock->spare);
    table_clear(&clock->references);
    table_clear(&clock->stream_ids);
    table_clear(&clock->pending);
}
