/* One hooked call, and the choice of the hook that records it.
 *
 * One request can pass through several hooks: the runtime's, that of another tool which wraps the
 * driver, and the driver's. The innermost hook records it, and the outer ones notice that it
 * did. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>

#include "nvidia.h"

enum cuda_api {
    API_DRIVER,
    API_RUNTIME,
};

/* An inner hook replaces an outer one only if both calls have the same effect. For example, the
 * runtime's first cudaFree may allocate internally, and both must be recorded. */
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

struct cuda_call {
    const void *real;
    enum cuda_api api;
    enum effect effect;
    bool recording;
    unsigned finished_before; /* how many hooks of this effect the thread had finished */
    uint64_t intent;
    /* The driver's or the runtime's result. The codes that matter here are equal in both. */
    int result;
};

/* Call these around the real call. They keep errno. call_end() returns whether this hook should
 * record the call. */
struct cuda_call call_begin(enum cuda_api api, const void *real, enum effect effect);
bool call_end(struct cuda_call *call, int result);

/* For use in a row of a hook table. It makes the real call and evaluates to its result. If this
 * hook should record the call, `then` runs afterwards, with `call` pointing to its struct
 * cuda_call. errno is restored. */
#define OBSERVE(effect, real_call, then)                                                           \
    ({                                                                                             \
        struct cuda_call call[1] = {call_begin(api, real, effect)};                                \
        __auto_type result = (real_call);                                                          \
        int saved_errno = errno;                                                                   \
        if (call_end(call, result))                                                                \
            (then);                                                                                \
        errno = saved_errno;                                                                       \
        result;                                                                                    \
    })

/* Like OBSERVE, but `then` runs only if the call succeeded. */
#define ON_SUCCESS(effect, real_call, then)                                                        \
    OBSERVE(effect, real_call, call->result ? (void)0 : (then))

/* For use in `then`: the value that the call stored through `pointer`, as a number, or 0 after a
 * failure. */
#define STORED(pointer) (!call->result && (pointer) ? (uint64_t)(uintptr_t) * (pointer) : 0)
