/* The hooks' own calls into the driver. They keep errno, are no cancellation point, and leave what
 * the driver allocates out of the record. */
#pragma once

#include <pthread.h>

#include "../own_work.h"
#include "call.h"
#include "definition.h"
#include "nvidia.h"

/* Calls a function that was found earlier, or may be NULL, and gives its result. */
#define QUERY_WITH(function, ...)                                                                  \
    ({                                                                                             \
        __typeof__(function) query_function = (function);                                          \
        struct query query_state = query_begin();                                                  \
        int query_result =                                                                         \
            query_function ? (int)query_function(__VA_ARGS__) : (int)CUDA_ERROR_NOT_FOUND;         \
        query_end(query_state);                                                                    \
        query_result;                                                                              \
    })

/* Whether the call succeeded. `sibling` is any function of the driver or the runtime. It may look
 * the name up, so no lock may be held. */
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

/* While any thread captures, a call that the driver thinks unsafe spoils that capture, unless the
 * caller's own mode is relaxed. Such calls are made only where `is_safe`, as they always
 * are on a driver that has no capture modes. */
struct relaxed {
    __typeof__(cuThreadExchangeStreamCaptureMode) *exchange;
    CUstreamCaptureMode mode;
    bool is_safe;
};

/* Declares `name`, and relaxes the thread to the end of the block. No lock may be held. */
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

/* What a _ptsz call means by this stream, as the other forms name it. */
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

/* The same, after a call on the stream has succeeded. A runtime may have no driver to ask. */
static inline bool was_captured(const struct call *call, CUstream stream)
{
    enum cudaStreamCaptureStatus status;

    if (call->layer == LAYER_DRIVER || HAS_QUERY(call->real, cuStreamIsCapturing))
        return is_capturing(call->real, stream);
    return QUERY(call->real, cudaStreamIsCapturing, stream, &status) &&
           status != cudaStreamCaptureStatusNone;
}

/* The current context's device. A driver that lacks the query still tells if it has only one. */
static inline bool context_device(const void *sibling, CUdevice *device)
{
    int count;

    if (HAS_QUERY(sibling, cuCtxGetDevice))
        return QUERY(sibling, cuCtxGetDevice, device);
    *device = 0;
    return QUERY(sibling, cuDeviceGetCount, &count) && count == 1;
}
