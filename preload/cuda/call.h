/* One hooked call, and which hook is to account for it.
 *
 * One request can pass several hooks: the runtime's, another interposer's way into the driver, and
 * the driver's. The innermost accounts for it, and those above see that it did. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>

#include "nvidia.h"

enum layer {
    LAYER_DRIVER,
    LAYER_RUNTIME,
};

/* An inner hook speaks for an outer one only if both have the same effect: the runtime's first
 * cudaFree may well allocate. */
enum effect {
    ALLOCATES,
    FREES,
    RETAINS,
    MAPS,
    UNMAPS,
    STARTS_CONTEXT,
    ENDS_CONTEXT,
    CHANGES_POOL,
    PLANS_GRAPH,
    LAUNCHES_GRAPH,
    EFFECT_COUNT,
};

struct call {
    const void *real;
    enum layer layer;
    enum effect effect;
    bool recording;
    unsigned finished_before; /* hooks of this effect, on this thread */
    uint64_t intent;
    int result; /* the driver's or the runtime's: the codes that matter here are the same in both */
};

/* These go around the real call, and keep errno. The second says whether to account for it. */
struct call call_begin(enum layer layer, const void *real, enum effect effect);
bool call_end(struct call *call, int result);

/* For a row of a table. Makes the real call and gives its result. If this hook is to account for
 * it, `then` runs in between, with `call` pointing to its struct call, and errno is put back. */
#define OBSERVE(effect, real_call, then)                                                           \
    ({                                                                                             \
        struct call call[1] = {call_begin(layer, real, effect)};                                   \
        __auto_type result = (real_call);                                                          \
        int saved_errno = errno;                                                                   \
        if (call_end(call, result))                                                                \
            (then);                                                                                \
        errno = saved_errno;                                                                       \
        result;                                                                                    \
    })

/* The same, for a call whose failure changes nothing. */
#define ON_SUCCESS(effect, real_call, then)                                                        \
    OBSERVE(effect, real_call, call->result ? (void)0 : (then))

/* In `then`: what the call stored there, as a number. 0 after a failure. */
#define STORED(pointer) (!call->result && (pointer) ? (uint64_t)(uintptr_t) * (pointer) : 0)
