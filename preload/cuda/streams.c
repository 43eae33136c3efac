/* Hooks for graph captures and the destruction of streams, which matter only for MEMTRACE_GPU_TIME.
 * From just before a capture begins until it has ended, no thread records or reads any of our CUDA
 * events. */
#include "gpu_events.h"
#include "hook.h"
#include "query.h"

static CUresult after_begin(CUresult result)
{
    if (result != CUDA_SUCCESS)
        gpu_events_resume();
    return result;
}

/* An invalidated capture ends with an error, so the result does not show whether the capture has
 * ended. The stream is asked instead. */
static CUresult end_capture(__typeof__(cuStreamEndCapture) *real, CUstream stream, CUgraph *graph,
                            CUstream meant)
{
    bool was_capturing = gpu_events_are_on() && is_capturing(real, meant);
    CUresult result = real(stream, graph);

    if (was_capturing && !is_capturing(real, meant))
        gpu_events_resume();
    return result;
}

static CUresult destroy(__typeof__(cuStreamDestroy_v2) *real, CUstream stream)
{
    if (gpu_events_are_on())
        gpu_events_forget_stream(stream);
    return real(stream);
}

#define BEGIN(real_call) (gpu_events_pause(), after_begin(real_call))

#define ROWS(DRIVER, RUNTIME)                                                                      \
    DRIVER(cuStreamBeginCapture, "cuStreamBeginCapture", 10000, (CUstream stream),                 \
           BEGIN(real(stream)))                                                                    \
    DRIVER(cuStreamBeginCapture_ptsz, "cuStreamBeginCapture", 10000, (CUstream stream),            \
           BEGIN(real(stream)))                                                                    \
    DRIVER(cuStreamBeginCapture_v2, "cuStreamBeginCapture", 10010,                                 \
           (CUstream stream, CUstreamCaptureMode mode), BEGIN(real(stream, mode)))                 \
    DRIVER(cuStreamBeginCapture_v2_ptsz, "cuStreamBeginCapture", 10010,                            \
           (CUstream stream, CUstreamCaptureMode mode), BEGIN(real(stream, mode)))                 \
    DRIVER(cuStreamBeginCaptureToGraph, "cuStreamBeginCaptureToGraph", 12030,                      \
           (CUstream stream, CUgraph graph, const CUgraphNode *after, const CUgraphEdgeData *data, \
            size_t count, CUstreamCaptureMode mode),                                               \
           BEGIN(real(stream, graph, after, data, count, mode)))                                   \
    DRIVER(cuStreamBeginCaptureToGraph_ptsz, "cuStreamBeginCaptureToGraph", 12030,                 \
           (CUstream stream, CUgraph graph, const CUgraphNode *after, const CUgraphEdgeData *data, \
            size_t count, CUstreamCaptureMode mode),                                               \
           BEGIN(real(stream, graph, after, data, count, mode)))                                   \
    DRIVER(cuStreamEndCapture, "cuStreamEndCapture", 10000, (CUstream stream, CUgraph * graph),    \
           end_capture(real, stream, graph, stream))                                               \
    DRIVER(cuStreamEndCapture_ptsz, "cuStreamEndCapture", 10000,                                   \
           (CUstream stream, CUgraph * graph),                                                     \
           end_capture(real, stream, graph, per_thread(stream)))                                   \
    DRIVER(cuStreamDestroy, "cuStreamDestroy", 2000, (CUstream stream), destroy(real, stream))     \
    DRIVER(cuStreamDestroy_v2, "cuStreamDestroy", 4000, (CUstream stream), destroy(real, stream))

HOOK_TABLE(stream_hooks, ROWS);
