#include "analysis/devices/failures.h"

#include <stdlib.h>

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
