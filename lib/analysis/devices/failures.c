#include "analysis/devices/failures.h"

static uint64_t key_of(uint32_t thread)
{
    return (uint64_t)thread + 1;
}

static void mark_failures(const struct attempt *attempt, struct space_model *space)
{
    const struct failure *next = NULL;

    if (attempt->outcome == OUTCOME_RECOVERED)
        space->recovered_count += attempt->counted;
    else
        space->folded_count +=
            attempt->outcome == OUTCOME_FAILED ? attempt->repeats : attempt->counted;
    for (size_t i = space->failures.count; i--;) {
        struct failure *failure = &space->failures.items[i];
        if (failure->serial < attempt->first_serial)
            break;
        if (failure->thread != attempt->thread)
            continue;

        bool repeated = attempt->outcome == OUTCOME_FAILED && next && next->bytes == failure->bytes;
        failure->outcome = repeated ? OUTCOME_REPEATED : attempt->outcome;
        next = failure;
    }
}

static void end_attempt(struct refusals *refusals, struct space_tracker *spaces,
                        struct attempt *attempt)
{
    mark_failures(attempt, &spaces[attempt->space].model);
    MAP_REMOVE(&refusals->attempts, attempt);
}

struct attempt *refusals_of(const struct refusals *refusals, uint32_t thread)
{
    return MAP_FIND(struct attempt, &refusals->attempts, key_of(thread));
}

struct attempt *refusals_add(struct refusals *refusals, struct space_tracker *spaces,
                             const struct event *event, bool in_scope)
{
    const struct block *request = &event->made;
    struct attempt *attempt = refusals_of(refusals, event->thread);

    if (attempt && (attempt->answered || attempt->space != request->space))
        end_attempt(refusals, spaces, attempt);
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

void refusals_device_gave(struct refusals *refusals, struct space_tracker *spaces,
                          struct attempt *attempt, const struct block *block)
{
    if (attempt->answered) {
        end_attempt(refusals, spaces, attempt);
        return;
    }
    attempt->granted = true;
    attempt->answered = !(block->traits & BLOCK_HAS_HANDLE);
    if (block->size >= attempt->largest_bytes)
        attempt->outcome = OUTCOME_RECOVERED;
}

void refusals_pool_gave(struct refusals *refusals, struct space_tracker *spaces,
                        struct attempt *attempt, bool took_segment)
{
    /* TensorFlow asks for less each time, until it gets a segment. */
    if (attempt->granted && took_segment)
        attempt->outcome = OUTCOME_RECOVERED;
    end_attempt(refusals, spaces, attempt);
}

void refusals_pool_failed(struct refusals *refusals, struct space_tracker *spaces,
                          struct attempt *attempt)
{
    if (!attempt->answered)
        attempt->outcome = OUTCOME_PASSED_ON;
    end_attempt(refusals, spaces, attempt);
}

void refusals_end(struct refusals *refusals, struct space_tracker *spaces)
{
    MAP_FOR_EACH(struct attempt, attempt, &refusals->attempts)
        mark_failures(attempt, &spaces[attempt->space].model);
    map_clear(&refusals->attempts);
}
