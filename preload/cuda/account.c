#include "account.h"

#include "../frameworks/reservations.h"
#include "contexts.h"
#include "pools.h"
#include "query.h"
#include "shared_state.h"
#include "table.h"

#define UNKNOWN_DEVICE (-1)

struct devices {
    struct lock lock;
    struct table described; /* ordinal: nothing */
};

static void *_Atomic devices_slot;

/* Also false in a forked child, where the driver must be left alone. */
static bool driver_works(const struct call *call)
{
    return call->result != CUDA_ERROR_NOT_INITIALIZED &&
           call->result != cudaErrorInsufficientDriver;
}

int current_device(const struct call *call)
{
    int device;

    if (!driver_works(call))
        return UNKNOWN_DEVICE;
    if (context_device(call->real, &device))
        return device;

    /* There is no context when the device was too full to make one. The runtime is asked only
     * when it is known to work, since a failure would replace its last error. */
    if (call->result != cudaSuccess && call->result != cudaErrorMemoryAllocation)
        return UNKNOWN_DEVICE;
    if (call->layer == LAYER_RUNTIME && QUERY(call->real, cudaGetDevice, &device))
        return device;
    if (HAS_QUERY(call->real, cuCtxGetDevice))
        return UNKNOWN_DEVICE;
    record_loss("The CUDA driver has no cuCtxGetDevice, so blocks of other devices may be counted "
                "in cuda:0.");
    return 0;
}

static bool is_described(int device)
{
    LOCKED(struct devices, devices, devices_slot);
    return devices && table_get(&devices->described, device);
}

static void describe(const struct call *call, struct space_id space)
{
    CUdevice device = (CUdevice)space.index;
    CUuuid uuid;
    size_t capacity;

    /* The _v2 form names a MIG instance, where the older names its parent. */
    bool has_uuid = QUERY(call->real, cuDeviceGetUuid_v2, &uuid, device) ||
                    QUERY(call->real, cuDeviceGetUuid, &uuid, device);
    if (has_uuid)
        record_device(device, (const uint8_t *)uuid.bytes);
    if (QUERY(call->real, cuDeviceTotalMem_v2, &capacity, device))
        record_gauge(space, GAUGE_CAPACITY, capacity);
    else if (!has_uuid && HAS_QUERY(call->real, cuDeviceTotalMem_v2))
        return; /* the driver answers nothing now, and may later */

    LOCKED(struct devices, devices, devices_slot);
    if (devices)
        table_put(&devices->described, device, 0);
}

struct space_id device_space(const struct call *call, int device)
{
    bool is_known = device >= 0 && call->result != CUDA_ERROR_INVALID_DEVICE;
    struct space_id space = {.kind = SPOOL_CUDA, .index = is_known ? device : 0};

    if (is_known && driver_works(call) && !is_described(device))
        describe(call, space);
    return space;
}

struct space_id space_at(const struct call *call, CUmemAllocationType type, CUmemLocation location)
{
    /* Headers before CUDA 13 have no name for the managed type. "Pinned" is any other memory. */
    if (type == CU_MEM_ALLOCATION_TYPE_PINNED + 1)
        return MANAGED_SPACE;
    if (location.type > CU_MEM_LOCATION_TYPE_DEVICE)
        return PINNED_SPACE;
    return device_space(call, location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id
                                                                           : UNKNOWN_DEVICE);
}

/* A request for nothing is refused by the driver and granted by the runtime. Calls from exit
 * handlers often find the driver gone. Neither is a failure worth listing. */
bool is_worth_recording(const struct call *call, uint64_t size)
{
    return size && call->result != CUDA_ERROR_DEINITIALIZED;
}

/* The driver answers only for the current context's device. */
static void record_room(const struct call *call, struct space_id space)
{
    CUdevice device;
    size_t room, capacity;

    if (!context_device(call->real, &device) || (uint32_t)device != space.index)
        return;

    RELAXED(relaxed, call->real);
    if (relaxed.is_safe && QUERY(call->real, cuMemGetInfo_v2, &room, &capacity))
        record_gauge(space, GAUGE_DEVICE_FREE, room);
}

void account_in(const struct call *call, struct space_id space, uint64_t key, uint64_t size,
                unsigned traits)
{
    bool is_device = space.kind == SPOOL_CUDA;

    if (call->result == CUDA_SUCCESS) {
        record_alloc_as(space, key, size, traits);
        if (is_device)
            note_device_block(space.index, size, traits);
        return;
    }
    if (is_device && call->result == CUDA_ERROR_OUT_OF_MEMORY) {
        pools_record_reserved(call, space);
        record_room(call, space);
    }
    record_failure(space, size);
}

void account_allocation(const struct call *call, enum spool_space kind, uint64_t key, uint64_t size,
                        unsigned traits)
{
    if (!is_worth_recording(call, size))
        return;

    int device = current_device(call);
    struct space_id space =
        kind == SPOOL_CUDA ? device_space(call, device) : (struct space_id){.kind = kind};

    /* The pools may have given up their spare memory for it. */
    if (call->result == CUDA_SUCCESS)
        pools_record_reserved(call, space);
    account_in(call, space, key, size, traits);
    if (call->result == CUDA_SUCCESS)
        context_adopt(current_owner(call->real, device), key);
}

void account_free(const struct call *call, uint64_t key)
{
    if (!key)
        return;
    record_freed((struct space_id){.kind = SPOOL_CUDA}, key, call->intent);
    context_disown(key, call->intent);
}
