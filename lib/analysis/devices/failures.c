#include "analysis/devices/failures.h"

#include <stdlib.h>

#include "base/amounts.h"

/* The failures of one space. The members mean what they do in struct space_model. */
struct failure_list {
    uint64_t failure_count, recovered_count, folded_count;
    ARRAY(struct failure) failures;
};

static struct failure_list *list_of(struct refusals *refusals, size_t space)
{
    while (refusals->lists.count <= space)
        ARRAY_PUSH(refusals->lists, (struct failure_list){0});
    return &refusals->lists.items[space];
}

static uint64_t key_of(uint32_t thread)
{
    return (uint64_t)thread + 1;
}

static void mark_failures(const struct attempt *attempt, struct failure_list *list)
{
    const struct failure *next = NULL;

    if (attempt->outcome == OUTCOME_RECOVERED)
        list->recovered_count += attempt->counted;
    else
        list->folded_count +=
            attempt->outcome == OUTCOME_FAILED ? attempt->repeats : attempt->counted;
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

static void end_attempt(struct refusals *refusals, struct attempt *attempt)
{
    mark_failures(attempt, list_of(refusals, attempt->space));
    MAP_REMOVE(&refusals->attempts, attempt);
}

struct attempt *refusals_of(const struct refusals *refusals, uint32_t thread)
{
    return MAP_FIND(struct attempt, &refusals->attempts, key_of(thread));
}

struct attempt *refusals_add(struct refusals *refusals, const struct event *event, bool in_scope)
{
    const struct block *request = &event->made;
    struct attempt *attempt = refusals_of(refusals, event->thread);

    if (attempt && (attempt->answered || attempt->space != request->space))
        end_attempt(refusals, attempt);
    attempt = MAP_INSERT(struct attempt, &refusals->attempts, key_of(event->thread));
    if (!attempt->first_serial) {
        attempt->space = request->space;
        attempt->thread = event->thread;
        attempt->first_serial = event->process->ledger.spaces.items[request->space].failures;
    }
    if (in_scope) {
        attempt->repeats += attempt->counted && attempt->counted_bytes == request->size;
        attempt->counted++;
        attempt->counted_bytes = request->size;
    }
    attempt->last_bytes = request->size;
    if (request->size > attempt->largest_bytes)
        attempt->largest_bytes = request->size;
    attempt->granted = false;
    attempt->outcome = OUTCOME_FAILED;
    return attempt;
}

void refusals_device_gave(struct refusals *refusals, struct attempt *attempt,
                          const struct block *block)
{
    if (attempt->answered) {
        end_attempt(refusals, attempt);
        return;
    }
    attempt->granted = true;
    attempt->answered = !(block->traits & BLOCK_HAS_HANDLE);
    if (block->size >= attempt->largest_bytes)
        attempt->outcome = OUTCOME_RECOVERED;
}

void refusals_pool_gave(struct refusals *refusals, struct attempt *attempt, bool took_segment)
{
    /* TensorFlow asks for less each time, until it gets a segment. */
    if (attempt->granted && took_segment)
        attempt->outcome = OUTCOME_RECOVERED;
    end_attempt(refusals, attempt);
}

void refusals_pool_failed(struct refusals *refusals, struct attempt *attempt)
{
    if (!attempt->answered)
        attempt->outcome = OUTCOME_PASSED_ON;
    end_attempt(refusals, attempt);
}

void refusals_end(struct refusals *refusals)
{
    MAP_FOR_EACH(struct attempt, attempt, &refusals->attempts)
        mark_failures(attempt, list_of(refusals, attempt->space));
    map_clear(&refusals->attempts);
}

/* Keeps the first half of the listed failures, and the latest ones after them. */
static void trim_failures(struct failure_list *list)
{
    const size_t half = MAX_LISTED_FAILURES / 2;

    if (list->failures.count <= MAX_LISTED_FAILURES)
        return;
    memmove(list->failures.items + half, list->failures.items + list->failures.count - half,
            half * sizeof(struct failure));
    list->failures.count = MAX_LISTED_FAILURES;
}

void refusals_list(struct refusals *refusals, uint16_t space, const struct failure *failure)
{
    struct failure_list *list = list_of(refusals, space);

    list->failure_count++;
    ARRAY_PUSH(list->failures, *failure);
    if (list->failures.count / 2 >= MAX_LISTED_FAILURES)
        trim_failures(list);
}

void refusals_finish(struct refusals *refusals, struct process_model *process)
{
    refusals_end(refusals);
    for (size_t i = 0; i < refusals->lists.count; i++) {
        struct failure_list *list = &refusals->lists.items[i];
        struct space_model *space = &process->spaces.items[i];

        trim_failures(list);
        space->failure_count = list->failure_count;
        space->recovered_count = list->recovered_count;
        space->folded_count = list->folded_count;
        space->failures.items = list->failures.items;
        space->failures.count = list->failures.count;
        space->failures.capacity = list->failures.capacity;
    }
    free(refusals->lists.items);
}

/* ---- Causes */

/* A driver rounds up and keeps a little back, so it refuses a request that only just fits. */
#define DRIVER_MARGIN (UINT64_C(64) << 20)
/* More than a context and its kernels take, as is a quarter of a small card. */
#define LARGE_CONTEXT (UINT64_C(2) << 30)
/* Every pool has a little slack. A small request that it cannot serve is no sign of fragmentation.
 */
#define ORDINARY_SLACK_PART 20

static uint64_t or_zero(uint64_t bytes)
{
    return is_known(bytes) ? bytes : 0;
}

static bool has_much_cached(const struct breakdown *breakdown)
{
    uint64_t slack = or_zero(breakdown->cached_bytes);

    return slack && slack >= (breakdown->tensor_bytes + slack) / ORDINARY_SLACK_PART;
}

/* The pool failed without asking the driver. */
static enum cause cause_within_pool(const struct failure *failure)
{
    const struct shortage *shortage = &failure->shortage;
    const struct breakdown *breakdown = &shortage->breakdown;

    if (is_known(shortage->capacity_bytes) && is_known(breakdown->total_bytes) &&
        failure->bytes + (breakdown->total_bytes - or_zero(breakdown->cached_bytes)) >
            shortage->capacity_bytes)
        return CAUSE_FULL_DEVICE;
    return CAUSE_FULL_POOL;
}

static enum cause cause_at_driver(const struct failure *failure)
{
    const struct shortage *shortage = &failure->shortage;
    uint64_t needed = most_of(failure->bytes, shortage->asked_bytes);
    uint64_t free_bytes = shortage->free_bytes, elsewhere = or_zero(shortage->elsewhere_bytes);

    if (!is_known(free_bytes))
        return CAUSE_FULL_DEVICE;
    if (free_bytes >= needed && free_bytes - needed >= DRIVER_MARGIN)
        return CAUSE_UNKNOWN;

    uint64_t unused = free_bytes + or_zero(shortage->breakdown.cached_bytes);
    if (free_bytes < needed && unused >= needed && has_much_cached(&shortage->breakdown))
        return CAUSE_FRAGMENTATION;
    if (elsewhere && (elsewhere >= LARGE_CONTEXT || elsewhere >= shortage->capacity_bytes / 4) &&
        unused + elsewhere >= needed)
        return CAUSE_HELD_ELSEWHERE;
    return CAUSE_FULL_DEVICE;
}

enum cause cause_of(const struct failure *failure, bool by_pool)
{
    const struct shortage *shortage = &failure->shortage;
    uint64_t gap = or_zero(shortage->breakdown.largest_gap_bytes);

    if (is_known(shortage->capacity_bytes) && failure->bytes > shortage->capacity_bytes)
        return CAUSE_FULL_DEVICE;
    if (!by_pool && gap && gap >= failure->bytes)
        return CAUSE_KEPT_BY_POOL;
    if (has_much_cached(&shortage->breakdown) && shortage->breakdown.cached_bytes >= failure->bytes)
        return CAUSE_FRAGMENTATION;
    return is_known(shortage->asked_bytes) ? cause_at_driver(failure) : cause_within_pool(failure);
}
