/* Follows up the driver's refusals, to tell those that reached the program from those that did not.
 *
 * A pool that is refused gives back its spare segments and asks again. It then either makes its
 * block, and has recovered, or fails itself, and that failure is the one event. The calls of one
 * such attempt come from one thread. */
#pragma once

#include "model/model.h"
#include "trace/reader.h"

/* A thread's refusals in a row on one device. */
struct attempt {
    uint64_t key;
    uint16_t space; /* the device's */
    uint32_t thread;
    uint64_t first_serial;
    /* The refusals in scope, those of them that asked for the same as the one before, and the last.
     */
    uint64_t counted, repeats, counted_bytes;
    uint64_t largest_bytes;
    uint64_t last_bytes;
    /* At the last refusal: the device's blocks, and its free bytes or UNKNOWN_BYTES. */
    uint64_t live_bytes, free_bytes;
    bool granted;  /* the driver has given something since */
    bool answered; /* and that was a whole block, not one page of many */
    enum failure_outcome outcome;
};

/* All zeros is an empty one. */
struct refusals {
    struct map attempts;
    ARRAY(struct failure_list) lists; /* by the ledger's index of spaces */
};

/* Call before the failure is listed. The caller fills in the levels of the result. */
struct attempt *refusals_add(struct refusals *refusals, const struct event *event, bool in_scope);

/* The thread's open attempt, or NULL. */
struct attempt *refusals_of(const struct refusals *refusals, uint32_t thread);

/* What the attempt's thread went on to do on its device. Each may end the attempt. */
void refusals_device_gave(struct refusals *refusals, struct attempt *attempt,
                          const struct block *block);
void refusals_pool_gave(struct refusals *refusals, struct attempt *attempt, bool took_segment);
void refusals_pool_failed(struct refusals *refusals, struct attempt *attempt);

/* Adds a failure that lies in the scope to its space's list. */
void refusals_list(struct refusals *refusals, uint16_t space, const struct failure *failure);

/* Ends all attempts, gives each space of the process its failures, and frees the rest. */
void refusals_finish(struct refusals *refusals, struct process_model *process);

/* Ends all attempts as they stand. */
void refusals_end(struct refusals *refusals);

/* The failure's other members must be filled in. */
enum cause cause_of(const struct failure *failure, bool by_pool);
