#include "account.h"

#include "definition.h"
#include "own_work.h"
#include "record/record.h"

#define UNKNOWN_DEVICE (-1)

_Static_assert((int)cudaSuccess == CUDA_SUCCESS &&
                   (int)cudaErrorMemoryAllocation == CUDA_ERROR_OUT_OF_MEMORY &&
                   (int)cudaErrorInitializationError == CUDA_ERROR_NOT_INITIALIZED &&
                   (int)cudaErrorCudartUnloading == CUDA_ERROR_DEINITIALIZED,
               "one result serves both layers");

static THREAD_LOCAL unsigned allocations_seen, frees_seen;

struct call account_begin(enum layer layer, const void *real)
{
    if (!record_is_on())
        return (struct call){.recording = false};
    return (struct call){
        .real = real,
        .layer = layer,
        .recording = true,
        .allocations_before = allocations_seen,
        .frees_before = frees_seen,
        .intent = record_intent(),
    };
}

static int device_of_context(const struct call *call)
{
    __typeof__(cuCtxGetDevice) *ask = DEFINITION_BESIDE(cuCtxGetDevice, call->real);
    CUdevice device;

    return ask && ask(&device) == CUDA_SUCCESS ? device : UNKNOWN_DEVICE;
}

static int device_of_runtime(const struct call *call)
{
    __typeof__(cudaGetDevice) *ask = DEFINITION_BESIDE(cudaGetDevice, call->real);
    int device;

    return ask && ask(&device) == cudaSuccess ? device : UNKNOWN_DEVICE;
}

static int current_device(const struct call *call, int result)
{
    /* Also the answer in a forked child, where the driver must be left alone. */
    if (result == CUDA_ERROR_NOT_INITIALIZED || result == cudaErrorInsufficientDriver)
        return UNKNOWN_DEVICE;

    /* There is no context when the device was too full to make one. The runtime is asked only
     * when it is known to work, since a failure would replace its last error. */
    int device = device_of_context(call);
    if (device == UNKNOWN_DEVICE && call->layer == LAYER_RUNTIME &&
        (result == cudaSuccess || result == cudaErrorMemoryAllocation))
        return device_of_runtime(call);
    return device;
}

/* The _v2 form names a MIG instance, where the older names its parent. */
static bool read_uuid(const struct call *call, int device, CUuuid *uuid)
{
    __typeof__(cuDeviceGetUuid) *ask = DEFINITION_BESIDE(cuDeviceGetUuid_v2, call->real);

    if (!ask)
        ask = DEFINITION_BESIDE(cuDeviceGetUuid, call->real);
    return ask && ask(uuid, device) == CUDA_SUCCESS;
}

/* A failure on no device at all is listed under the default one. */
static struct space_id current_space(const struct call *call, int result)
{
    struct own_work work = own_work_begin();
    int device = current_device(call, result);
    CUuuid uuid;
    bool has_uuid = device != UNKNOWN_DEVICE && read_uuid(call, device, &uuid);

    own_work_end(work);
    if (has_uuid)
        record_device(device, (const uint8_t *)uuid.bytes);
    return (struct space_id){.kind = SPOOL_CUDA, .index = device == UNKNOWN_DEVICE ? 0 : device};
}

void account_allocation(const struct call *call, int result, uint64_t address, uint64_t size)
{
    if (!call->recording || allocations_seen++ != call->allocations_before)
        return;
    /* A request for nothing is refused by the driver and granted by the runtime. Calls from exit
     * handlers often find the driver gone. Neither is a failure worth listing. */
    if (size == 0 || result == CUDA_ERROR_DEINITIALIZED)
        return;

    struct space_id space = current_space(call, result);
    if (result == CUDA_SUCCESS)
        record_alloc(space, address, size);
    else
        record_failure(space, size);
}

void account_free(const struct call *call, int result, uint64_t address)
{
    if (!call->recording || frees_seen++ != call->frees_before)
        return;
    if (result == CUDA_SUCCESS && address)
        record_freed((struct space_id){.kind = SPOOL_CUDA}, address, call->intent);
}
