/* Lists the allocation failures of one process, and tells those that reached the program from those
 * that a pool recovered from.
 *
 * When the driver fails a pool's request, the pool releases its empty segments and asks again. Then
 * it either allocates its block and has recovered, or fails in turn, in which case only the pool's
 * failure counts. All the calls of one such attempt come from one thread. */
#pragma once

#include "model/model.h"
#include "trace/reader.h"

/* A run of failed requests that one thread made to the driver for one GPU. */
struct allocation_attempt {
    uint64_t key;
    uint16_t space; /* the GPU's own space */
    uint32_t thread;
    uint64_t first_serial;
    /* The failures that lie in the scope, how many of them asked for the same size as the one
     * before, and the size of the last. */
    uint64_t failure_count, repeats, last_counted_bytes;
    uint64_t largest_bytes;
    uint64_t last_bytes;
    /* At the latest failure: the bytes of the process's blocks on the GPU, and the bytes that the
     * driver had free, which may be UNKNOWN_BYTES. */
    uint64_t live_bytes, free_bytes;
    bool got_memory;      /* the driver has allocated something since the latest failure */
    bool got_whole_block; /* what it allocated was a whole block, not one page of many */
    enum failure_outcome outcome;
};

/* All zeros is an empty tracker. */
struct failure_tracker {
    /* The open attempts, by thread. */
    struct map attempts;
    ARRAY(struct failure_list) lists; /* by the ledger's index of spaces */
};

/* Starts or extends the thread's attempt. Call it before failures_add(). The caller fills in the
 * attempt's `live_bytes` and `free_bytes`. */
struct allocation_attempt *failures_driver_failed(struct failure_tracker *tracker,
                                                  const struct event *event, bool in_scope);

/* Returns the thread's open attempt, or NULL. */
struct allocation_attempt *failures_attempt_of(const struct failure_tracker *tracker,
                                               uint32_t thread);

/* These report what the attempt's thread did next on the same GPU. Each may end the attempt, which
 * sets the outcome of its failures and leaves the pointer invalid. */
void failures_driver_allocated(struct failure_tracker *tracker, struct allocation_attempt *attempt,
                               const struct block *block);
void failures_pool_allocated(struct failure_tracker *tracker, struct allocation_attempt *attempt,
                             bool took_segment);
void failures_pool_failed(struct failure_tracker *tracker, struct allocation_attempt *attempt);

/* Adds a failure that lies in the scope to its space's list. */
void failures_add(struct failure_tracker *tracker, uint16_t space, const struct failure *failure);

/* Ends all attempts, gives each space of the process its failures, and frees the rest. */
void failures_finish(struct failure_tracker *tracker, struct process_model *process);

/* Ends every open attempt with the outcome that it has so far. */
void failures_end_attempts(struct failure_tracker *tracker);

/* Returns why a request on a GPU failed, by the rules in docs/internals/report-rules.md. All other
 * members of the failure must be filled in. */
enum failure_cause failure_cause(const struct failure *failure, bool by_pool);
