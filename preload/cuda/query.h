/* The hooks' own calls into the driver. They keep errno and are not cancellation points. What the
 * driver allocates during them is not recorded. */
#pragma once

#include <pthread.h>

#include "../own_work.h"
#include "call.h"
#include "definition.h"
#include "nvidia.h"

/* Calls a function that was looked up earlier, and evaluates to its result. If the function is
 * NULL, the result is CUDA_ERROR_NOT_FOUND. */
#define QUERY_WITH(function, ...)                                                                  \
    ({                                                                                             \
        __typeof__(function) query_function = (function);                                          \
        struct query query_state = query_begin();                                                  \
        int query_result =                                                                         \
            query_function ? (int)query_function(__VA_ARGS__) : (int)CUDA_ERROR_NOT_FOUND;         \
        query_end(query_state);                                                                    \
        query_result;                                                                              \
    })

/* Calls the function `name`, and evaluates to whether it succeeded. `sibling` is any function of
 * the driver or the runtime, and selects the library to look in. The caller must hold no lock,
 * because this may look up the name. */
#define QUERY(sibling, name, ...)                                                                  \
    (QUERY_WITH(DEFINITION_BESIDE(name, sibling), __VA_ARGS__) == CUDA_SUCCESS)

#define HAS_QUERY(sibling, name) (DEFINITION_BESIDE(name, sibling) != NULL)

struct query {
    struct own_work work;
    int cancel_state;
};

static inline struct query query_begin(void)
{
    struct query query = {.work = own_work_begin()};

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &query.cancel_state);
    return query;
}

static inline void query_end(struct query query)
{
    pthread_setcancelstate(query.cancel_state, NULL);
    own_work_end(query.work);
}

/* While any thread is capturing a graph, a call that the driver considers unsafe invalidates that
 * capture, unless the calling thread's capture mode is relaxed. Make such calls only if `is_safe`
 * is set. It is always set on a driver that has no capture modes. */
struct relaxed {
    __typeof__(cuThreadExchangeStreamCaptureMode) *exchange;
    CUstreamCaptureMode mode;
    bool is_safe;
};

/* Declares `name`, and keeps the thread's capture mode relaxed until the end of the block. The
 * caller must hold no lock. */
#define RELAXED(name, sibling)                                                                     \
    __attribute__((cleanup(relaxed_end))) struct relaxed name = relaxed_begin(sibling)

static inline struct relaxed relaxed_begin(const void *sibling)
{
    struct relaxed relaxed = {
        .exchange = DEFINITION_BESIDE(cuThreadExchangeStreamCaptureMode, sibling),
        .mode = CU_STREAM_CAPTURE_MODE_RELAXED,
    };

    relaxed.is_safe =
        !relaxed.exchange || QUERY_WITH(relaxed.exchange, &relaxed.mode) == CUDA_SUCCESS;
    return relaxed;
}

static inline void relaxed_end(struct relaxed *relaxed)
{
    if (relaxed->is_safe)
        (void)QUERY_WITH(relaxed->exchange, &relaxed->mode);
}

/* Translates the stream argument of a _ptsz call, where NULL means the per-thread default
 * stream. */
static inline CUstream per_thread(CUstream stream)
{
    return stream ? stream : CU_STREAM_PER_THREAD;
}

/* Whether work on this stream only adds nodes to a graph. The query is allowed during a capture. */
static inline bool is_capturing(const void *sibling, CUstream stream)
{
    CUstreamCaptureStatus status;
    return QUERY(sibling, cuStreamIsCapturing, stream, &status) &&
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/* Like is_capturing(), for use after a call on the stream has succeeded. It asks the runtime if
 * there is no driver to ask. */
static inline bool was_captured(const struct cuda_call *call, CUstream stream)
{
    enum cudaStreamCaptureStatus status;

    if (call->api == API_DRIVER || HAS_QUERY(call->real, cuStreamIsCapturing))
        return is_capturing(call->real, stream);
    return QUERY(call->real, cudaStreamIsCapturing, stream, &status) &&
           status != cudaStreamCaptureStatusNone;
}

/* Gets the current context's device. Without cuCtxGetDevice, it still succeeds if there is only one
 * device. */
static inline bool context_device(const void *sibling, CUdevice *device)
{
    int count;

    if (HAS_QUERY(sibling, cuCtxGetDevice))
        return QUERY(sibling, cuCtxGetDevice, device);
    *device = 0;
    return QUERY(sibling, cuDeviceGetCount, &count) && count == 1;
}
