#include "analysis/devices/failures.h"

#include <stdlib.h>

#include "base/amounts.h"

/* The failures of one space. The members mean what they do in struct space_model. */
struct failure_list {
    uint64_t failure_count, recovered_count, folded_count;
    ARRAY(struct failure) failures;
};

static struct failure_list *list_of(struct failure_tracker *tracker, size_t space)
{
    while (tracker->lists.count <= space)
        ARRAY_PUSH(tracker->lists, (struct failure_list){0});
    return &tracker->lists.items[space];
}

static uint64_t key_of(uint32_t thread)
{
    return (uint64_t)thread + 1;
}

static void set_outcomes(const struct allocation_attempt *attempt, struct failure_list *list)
{
    const struct failure *next = NULL;

    if (attempt->outcome == OUTCOME_RECOVERED)
        list->recovered_count += attempt->failure_count;
    else
        list->folded_count +=
            attempt->outcome == OUTCOME_FAILED ? attempt->repeats : attempt->failure_count;
    for (size_t i = list->failures.count; i--;) {
        struct failure *failure = &list->failures.items[i];
        if (failure->serial < attempt->first_serial)
            break;
        if (failure->thread != attempt->thread)
            continue;

        bool repeated = attempt->outcome == OUTCOME_FAILED && next && next->bytes == failure->bytes;
        failure->outcome = repeated ? OUTCOME_REPEATED : attempt->outcome;
        next = failure;
    }
}

static void end_attempt(struct failure_tracker *tracker, struct allocation_attempt *attempt)
{
    set_outcomes(attempt, list_of(tracker, attempt->space));
    MAP_REMOVE(&tracker->attempts, attempt);
}

struct allocation_attempt *failures_attempt_of(const struct failure_tracker *tracker,
                                               uint32_t thread)
{
    return MAP_FIND(struct allocation_attempt, &tracker->attempts, key_of(thread));
}

struct allocation_attempt *failures_driver_failed(struct failure_tracker *tracker,
                                                  const struct event *event, bool in_scope)
{
    const struct block *request = &event->made;
    struct allocation_attempt *attempt = failures_attempt_of(tracker, event->thread);

    if (attempt && (attempt->got_whole_block || attempt->space != request->space))
        end_attempt(tracker, attempt);
    attempt = MAP_INSERT(struct allocation_attempt, &tracker->attempts, key_of(event->thread));
    if (!attempt->first_serial) {
        attempt->space = request->space;
        attempt->thread = event->thread;
        attempt->first_serial = event->process->ledger.spaces.items[request->space].failures;
    }
    if (in_scope) {
        attempt->repeats += attempt->failure_count && attempt->last_counted_bytes == request->size;
        attempt->failure_count++;
        attempt->last_counted_bytes = request->size;
    }
    attempt->last_bytes = request->size;
    if (request->size > attempt->largest_bytes)
        attempt->largest_bytes = request->size;
    attempt->got_memory = false;
    attempt->outcome = OUTCOME_FAILED;
    return attempt;
}

void failures_driver_allocated(struct failure_tracker *tracker, struct allocation_attempt *attempt,
                               const struct block *block)
{
    if (attempt->got_whole_block) {
        end_attempt(tracker, attempt);
        return;
    }
    attempt->got_memory = true;
    attempt->got_whole_block = !(block->traits & BLOCK_HAS_HANDLE);
    if (block->size >= attempt->largest_bytes)
        attempt->outcome = OUTCOME_RECOVERED;
}

void failures_pool_allocated(struct failure_tracker *tracker, struct allocation_attempt *attempt,
                             bool took_segment)
{
    /* TensorFlow asks for less each time until it gets a segment, so a smaller block also counts as
     * a recovery. */
    if (attempt->got_memory && took_segment)
        attempt->outcome = OUTCOME_RECOVERED;
    end_attempt(tracker, attempt);
}

void failures_pool_failed(struct failure_tracker *tracker, struct allocation_attempt *attempt)
{
    if (!attempt->got_whole_block)
        attempt->outcome = OUTCOME_PASSED_ON;
    end_attempt(tracker, attempt);
}

void failures_end_attempts(struct failure_tracker *tracker)
{
    MAP_FOR_EACH(struct allocation_attempt, attempt, &tracker->attempts)
        set_outcomes(attempt, list_of(tracker, attempt->space));
    map_clear(&tracker->attempts);
}

/* Of too many failures, keeps the earliest and the latest in equal numbers. */
static void trim_failures(struct failure_list *list)
{
    const size_t half = MAX_LISTED_FAILURES / 2;

    if (list->failures.count <= MAX_LISTED_FAILURES)
        return;
    memmove(list->failures.items + half, list->failures.items + list->failures.count - half,
            half * sizeof(struct failure));
    list->failures.count = MAX_LISTED_FAILURES;
}

void failures_add(struct failure_tracker *tracker, uint16_t space, const struct failure *failure)
{
    struct failure_list *list = list_of(tracker, space);

    list->failure_count++;
    ARRAY_PUSH(list->failures, *failure);
    if (list->failures.count / 2 >= MAX_LISTED_FAILURES)
        trim_failures(list);
}

void failures_finish(struct failure_tracker *tracker, struct process_model *process)
{
    failures_end_attempts(tracker);
    for (size_t i = 0; i < tracker->lists.count; i++) {
        struct failure_list *list = &tracker->lists.items[i];
        struct space_model *space = &process->spaces.items[i];

        trim_failures(list);
        space->failure_count = list->failure_count;
        space->recovered_count = list->recovered_count;
        space->folded_count = list->folded_count;
        space->failures.items = list->failures.items;
        space->failures.count = list->failures.count;
        space->failures.capacity = list->failures.capacity;
    }
    free(tracker->lists.items);
}

/* ---- Causes */

/* The driver rounds requests up and keeps a little memory back, so it fails a request that only
 * just fits. */
#define DRIVER_MARGIN (UINT64_C(64) << 20)
/* This is more than a CUDA context and its kernels take. On a small GPU, so is a quarter of the
 * capacity. */
#define LARGE_CONTEXT (UINT64_C(2) << 30)
/* Every pool has a little cached memory. Unless that is at least one part in this many of the pool,
 * a request that it cannot serve is no sign of fragmentation. */
#define USUAL_CACHE_DIVISOR 20

static uint64_t or_zero(uint64_t bytes)
{
    return is_known(bytes) ? bytes : 0;
}

static bool has_much_cached(const struct breakdown *breakdown)
{
    uint64_t cached = or_zero(breakdown->cached_bytes);

    return cached && cached >= (breakdown->tensor_bytes + cached) / USUAL_CACHE_DIVISOR;
}

/* For a pool that failed without asking the driver. */
static enum failure_cause cause_within_pool(const struct failure *failure)
{
    const struct gpu_state *gpu_state = &failure->gpu_state;
    const struct breakdown *breakdown = &gpu_state->breakdown;

    if (is_known(gpu_state->capacity_bytes) && is_known(breakdown->total_bytes) &&
        failure->bytes + (breakdown->total_bytes - or_zero(breakdown->cached_bytes)) >
            gpu_state->capacity_bytes)
        return CAUSE_FULL_DEVICE;
    return CAUSE_FULL_POOL;
}

static enum failure_cause cause_at_driver(const struct failure *failure)
{
    const struct gpu_state *gpu_state = &failure->gpu_state;
    uint64_t needed = most_of(failure->bytes, gpu_state->asked_bytes);
    uint64_t free_bytes = gpu_state->free_bytes, elsewhere = or_zero(gpu_state->elsewhere_bytes);

    if (!is_known(free_bytes))
        return CAUSE_FULL_DEVICE;
    if (free_bytes >= needed && free_bytes - needed >= DRIVER_MARGIN)
        return CAUSE_UNKNOWN;

    uint64_t unused = free_bytes + or_zero(gpu_state->breakdown.cached_bytes);
    if (free_bytes < needed && unused >= needed && has_much_cached(&gpu_state->breakdown))
        return CAUSE_FRAGMENTATION;
    if (elsewhere && (elsewhere >= LARGE_CONTEXT || elsewhere >= gpu_state->capacity_bytes / 4) &&
        unused + elsewhere >= needed)
        return CAUSE_HELD_ELSEWHERE;
    return CAUSE_FULL_DEVICE;
}

enum failure_cause failure_cause(const struct failure *failure, bool by_pool)
{
    const struct gpu_state *gpu_state = &failure->gpu_state;
    uint64_t gap = or_zero(gpu_state->breakdown.largest_gap_bytes);

    if (is_known(gpu_state->capacity_bytes) && failure->bytes > gpu_state->capacity_bytes)
        return CAUSE_FULL_DEVICE;
    if (!by_pool && gap && gap >= failure->bytes)
        return CAUSE_KEPT_BY_POOL;
    if (has_much_cached(&gpu_state->breakdown) &&
        gpu_state->breakdown.cached_bytes >= failure->bytes)
        return CAUSE_FRAGMENTATION;
    return is_known(gpu_state->asked_bytes) ? cause_at_driver(failure) : cause_within_pool(failure);
}
