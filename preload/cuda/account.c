#include "account.h"

#include "../frameworks/notices.h"
#include "contexts.h"
#include "pools.h"
#include "query.h"
#include "shared_state.h"
#include "table.h"

#define UNKNOWN_DEVICE (-1)

/* These values of CUmemAllocationType and CUmemLocationType have no name in CUDA 12.0's headers. */
#define ALLOCATION_MANAGED 2
#define LOCATION_HOST 2
#define LOCATION_HOST_NUMA 3
#define LOCATION_HOST_NUMA_CURRENT 4
#define LOCATION_DEVICE_LOCALITY_DOMAIN 6

struct devices {
    struct lock lock;
    struct table described; /* a set of ordinals */
};

static void *_Atomic devices_slot;

int current_device(const struct cuda_call *call)
{
    int device;

    /* After any other error, no query is made. The driver may be unusable, as it is in a forked
     * child, and a failed query would replace the runtime's last error. */
    if (call->result != CUDA_SUCCESS && call->result != CUDA_ERROR_OUT_OF_MEMORY)
        return UNKNOWN_DEVICE;
    if (context_device(call->real, &device))
        return device;

    /* There is no context when the device was too full to make one. */
    if (call->api == API_RUNTIME && QUERY(call->real, cudaGetDevice, &device))
        return device;
    if (HAS_QUERY(call->real, cuCtxGetDevice))
        return UNKNOWN_DEVICE;
    record_loss("The CUDA driver has no cuCtxGetDevice, so allocations on other GPUs may be "
                "counted for GPU 0 (cuda:0). Use a complete NVIDIA driver.");
    return 0;
}

static bool is_described(int device)
{
    LOCKED(struct devices, devices, devices_slot);
    return devices && table_get(&devices->described, device);
}

static void describe(const struct cuda_call *call, struct space_id space)
{
    CUdevice device = (CUdevice)space.index;
    CUuuid uuid;
    size_t capacity;

    /* The _v2 call gives a MIG instance's own UUID, where the older call gives its parent GPU's. */
    bool has_uuid = QUERY(call->real, cuDeviceGetUuid_v2, &uuid, device) ||
                    QUERY(call->real, cuDeviceGetUuid, &uuid, device);
    if (has_uuid)
        record_device(device, (const uint8_t *)uuid.bytes);
    if (QUERY(call->real, cuDeviceTotalMem_v2, &capacity, device))
        record_gauge(space, GAUGE_CAPACITY, capacity);
    else if (!has_uuid && HAS_QUERY(call->real, cuDeviceTotalMem_v2))
        return; /* the driver is not answering yet, so try again later */

    LOCKED(struct devices, devices, devices_slot);
    if (devices)
        table_put(&devices->described, device, 0);
}

struct space_id device_space(const struct cuda_call *call, int device)
{
    struct space_id space = {.kind = SPOOL_CUDA, .index = device >= 0 ? device : 0};

    if (device >= 0 && !is_described(device))
        describe(call, space);
    return space;
}

bool find_space_at(const struct cuda_call *call, CUmemAllocationType type, CUmemLocation location,
                   struct space_id *space)
{
    if ((int)type == ALLOCATION_MANAGED) {
        *space = MANAGED_SPACE;
        return true;
    }
    /* CUDA calls all memory that is not managed "pinned", even memory on a GPU. */
    if (type != CU_MEM_ALLOCATION_TYPE_PINNED)
        return false;

    switch ((int)location.type) {
    case CU_MEM_LOCATION_TYPE_DEVICE:
        *space = device_space(call, location.id);
        return true;
    case LOCATION_DEVICE_LOCALITY_DOMAIN:
        /* The first byte of the id is the device, and the second is the domain. */
        *space = device_space(call, *(const unsigned char *)&location.id);
        return true;
    case LOCATION_HOST:
    case LOCATION_HOST_NUMA:
    case LOCATION_HOST_NUMA_CURRENT:
        *space = PINNED_SPACE;
        return true;
    default:
        return false;
    }
}

void account_unknown_location(void)
{
    record_loss("The program asked CUDA for memory of a type or in a location that this version of "
                "memtrace does not know, so that memory is not recorded. Upgrade memtrace.");
}

/* Only CUDA_ERROR_OUT_OF_MEMORY says that memory was lacking. Libraries such as NCCL and XLA get
 * other errors on purpose, when they try a feature and then go on without it. */
bool is_worth_recording(const struct cuda_call *call, uint64_t size)
{
    return size && (call->result == CUDA_SUCCESS || call->result == CUDA_ERROR_OUT_OF_MEMORY);
}

/* Records the device's free memory. The driver gives that only for the current context's device. */
static void record_room(const struct cuda_call *call, struct space_id space)
{
    CUdevice device;
    size_t room, capacity;

    if (!context_device(call->real, &device) || (uint32_t)device != space.index)
        return;

    RELAXED(relaxed, call->real);
    if (relaxed.is_safe && QUERY(call->real, cuMemGetInfo_v2, &room, &capacity))
        record_gauge(space, GAUGE_DEVICE_FREE, room);
}

void account_in(const struct cuda_call *call, struct space_id space, uint64_t key, uint64_t size,
                unsigned traits)
{
    bool is_device = space.kind == SPOOL_CUDA;

    if (call->result == CUDA_SUCCESS) {
        record_alloc_as(space, key, size, traits);
        if (is_device)
            note_device_block(space.index, size, traits);
        return;
    }
    if (is_device) {
        pools_record_reserved(call, space);
        record_room(call, space);
    }
    record_failure(space, size);
}

void account_allocation(const struct cuda_call *call, enum spool_space kind, uint64_t key,
                        uint64_t size, unsigned traits)
{
    if (!is_worth_recording(call, size))
        return;

    int device = current_device(call);
    struct space_id space =
        kind == SPOOL_CUDA ? device_space(call, device) : (struct space_id){.kind = kind};

    /* To make room for this block, the driver may have released the pools' cached memory. */
    if (call->result == CUDA_SUCCESS)
        pools_record_reserved(call, space);
    account_in(call, space, key, size, traits);
    if (call->result == CUDA_SUCCESS)
        context_adopt(current_owner(call->real, device), key);
}

void account_free(const struct cuda_call *call, uint64_t key)
{
    if (!key)
        return;
    record_freed((struct space_id){.kind = SPOOL_CUDA}, key, call->intent);
    context_disown(key, call->intent);
}
