/* Entering device blocks in the record.
 *
 * One request can pass several hooks: the runtime's, another interposer's way into the driver, and
 * the driver's. The innermost records it, and those above see that it did. A hook calls
 * account_begin(), then the real function, then one of the others. All keep errno. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "nvidia.h"

enum layer {
    LAYER_DRIVER,
    LAYER_RUNTIME,
};

struct call {
    const void *real;
    enum layer layer;
    bool recording;
    unsigned allocations_before, frees_before; /* hooks that had finished on this thread */
    uint64_t intent;
};

struct call account_begin(enum layer layer, const void *real);

/* `result` is the driver's or the runtime's: the codes that matter here are the same in both.
 * `address` counts only after a success. */
void account_allocation(const struct call *call, int result, uint64_t address, uint64_t size);
void account_free(const struct call *call, int result, uint64_t address);
