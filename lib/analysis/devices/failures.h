/* Follows up the driver's refusals, to tell those that reached the program from those that did not.
 *
 * A pool that is refused gives back its spare segments and asks again. It then either makes its
 * block, and has recovered, or fails itself, and that failure is the one event. The calls of one
 * such attempt come from one thread. */
#pragma once

#include "model/model.h"
#include "trace/reader.h"

/* A thread's refusals in a row on one device. */
struct allocation_attempt {
    uint64_t key;
    uint16_t space; /* the device's */
    uint32_t thread;
    uint64_t first_serial;
    /* The refusals in scope, those of them that asked for the same as the one before, and the last.
     */
    uint64_t failure_count, repeats, last_counted_bytes;
    uint64_t largest_bytes;
    uint64_t last_bytes;
    /* At the last refusal: the device's blocks, and its free bytes or UNKNOWN_BYTES. */
    uint64_t live_bytes, free_bytes;
    bool got_memory;      /* the driver has given something since */
    bool got_whole_block; /* and that was a whole block, not one page of many */
    enum failure_outcome outcome;
};

/* All zeros is an empty one. */
struct failure_tracker {
    struct map attempts;
    ARRAY(struct failure_list) lists; /* by the ledger's index of spaces */
};

/* Call before the failure is listed. The caller fills in the levels of the result. */
struct allocation_attempt *failures_driver_failed(struct failure_tracker *tracker,
                                                  const struct event *event, bool in_scope);

/* The thread's open attempt, or NULL. */
struct allocation_attempt *failures_attempt_of(const struct failure_tracker *tracker,
                                               uint32_t thread);

/* What the attempt's thread went on to do on its device. Each may end the attempt. */
void failures_driver_allocated(struct failure_tracker *tracker, struct allocation_attempt *attempt,
                               const struct block *block);
void failures_pool_allocated(struct failure_tracker *tracker, struct allocation_attempt *attempt,
                             bool took_segment);
void failures_pool_failed(struct failure_tracker *tracker, struct allocation_attempt *attempt);

/* Adds a failure that lies in the scope to its space's list. */
void failures_add(struct failure_tracker *tracker, uint16_t space, const struct failure *failure);

/* Ends all attempts, gives each space of the process its failures, and frees the rest. */
void failures_finish(struct failure_tracker *tracker, struct process_model *process);

/* Ends all attempts as they stand. */
void failures_end_attempts(struct failure_tracker *tracker);

/* The failure's other members must be filled in. */
enum cause failure_cause(const struct failure *failure, bool by_pool);
