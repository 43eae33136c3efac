#include "call.h"

#include "gpu_events.h"
#include "record/record.h"

_Static_assert((int)cudaSuccess == CUDA_SUCCESS &&
                   (int)cudaErrorMemoryAllocation == CUDA_ERROR_OUT_OF_MEMORY &&
                   (int)cudaErrorInitializationError == CUDA_ERROR_NOT_INITIALIZED &&
                   (int)cudaErrorCudartUnloading == CUDA_ERROR_DEINITIALIZED,
               "one result serves both layers");

static THREAD_LOCAL unsigned finished[EFFECT_COUNT];

struct call call_begin(enum layer layer, const void *real, enum effect effect)
{
    if (!record_is_on())
        return (struct call){.recording = false};
    return (struct call){
        .real = real,
        .layer = layer,
        .effect = effect,
        .recording = true,
        .finished_before = finished[effect],
        .intent = record_intent(),
    };
}

bool call_end(struct call *call, int result)
{
    if (!call->recording || finished[call->effect]++ != call->finished_before)
        return false;
    call->result = result;
    if (result == CUDA_SUCCESS)
        gpu_events_poll(call->real);
    return true;
}
