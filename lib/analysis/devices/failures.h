/* Follows up the driver's refusals, to tell those that reached the program from those that did not.
 *
 * A pool that is refused gives back its spare segments and asks again. It then either makes its
 * block, and has recovered, or fails itself, and that failure is the one event. The calls of one
 * such attempt come from one thread. */
#pragma once

#include "analysis/core/space_tracker.h"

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

/* All zeros is an empty one. The calls below take the process's spaces, whose failures they mark.
 */
struct refusals {
    struct map attempts;
};

/* Call before the failure is listed. The caller fills in the levels of the result. */
struct attempt *refusals_add(struct refusals *refusals, struct space_tracker *spaces,
                             const struct event *event, bool in_scope);

/* The thread's open attempt, or NULL. */
struct attempt *refusals_of(const struct refusals *refusals, uint32_t thread);

/* What the attempt's thread went on to do on its device. Each may end the attempt. */
void refusals_device_gave(struct refusals *refusals, struct space_tracker *spaces,
                          struct attempt *attempt, const struct block *block);
void refusals_pool_gave(struct refusals *refusals, struct space_tracker *spaces,
                        struct attempt *attempt, bool took_segment);
void refusals_pool_failed(struct refusals *refusals, struct space_tracker *spaces,
                          struct attempt *attempt);

/* Ends all attempts as they stand. */
void refusals_end(struct refusals *refusals, struct space_tracker *spaces);
