/* CUDA's virtual memory management. cuMemCreate makes a block, which lives until its last reference
 * and its last mapping are both gone, in either order. Memory that another process created is in
 * none of these tables, so calls about it change nothing. None of these calls needs a context. */
#include "vmm.h"

#include "account.h"
#include "base/memory.h"
#include "hook.h"
#include "pools.h"
#include "shared_state.h"
#include "table.h"

/* The driver can give a handle to another thread before the call that released it has returned. So
 * each block is identified by a key that is never reused. */
struct memory {
    struct space_id space;
    uint64_t handle;
    uint64_t placed_at; /* the address that was last recorded for it, or 0 */
    unsigned references, releases_under_way, mappings;
};

struct vmm_mapping {
    uint64_t key, size;
};

struct array {
    bool is_sparse;
    uint64_t since;
    struct table regions; /* region_number(): the memory's key */
};

struct vmm {
    struct lock lock;
    uint64_t last_serial;
    struct table memories; /* key: struct memory */
    struct table keys;     /* handle: key */
    struct table mappings; /* address: struct vmm_mapping */
    struct table arrays;   /* an array's key: struct array */
};

static void *_Atomic vmm_slot;

/* 0 if the handle is unknown. */
static uint64_t key_of(const struct vmm *vmm, uint64_t handle)
{
    const uint64_t *key = vmm ? table_get(&vmm->keys, handle) : NULL;
    return key ? *key : 0;
}

static struct memory *memory_of(const struct vmm *vmm, uint64_t key)
{
    return vmm ? table_get(&vmm->memories, key) : NULL;
}

static void add_reference(struct vmm *vmm, struct memory *memory, uint64_t handle)
{
    uint64_t *key = memory ? TABLE_PUT(&vmm->keys, handle, uint64_t) : NULL;

    if (key) {
        *key = table_key(memory);
        memory->handle = handle;
        memory->references++;
    }
}

/* Returns whether the memory was freed. */
static bool free_if_unused(struct vmm *vmm, const struct memory *memory)
{
    uint64_t key = table_key(memory);

    if (memory->references || memory->mappings)
        return false;
    record_free(memory->space, key);
    if (key_of(vmm, memory->handle) == key)
        table_remove(&vmm->keys, memory->handle);
    table_remove(&vmm->memories, key);
    return true;
}

static uint64_t add_memory(struct space_id space, uint64_t handle)
{
    LOCKED(struct vmm, vmm, vmm_slot);
    uint64_t key = VMM_KEY(vmm ? ++vmm->last_serial : handle);
    struct memory *memory = vmm ? TABLE_PUT(&vmm->memories, key, struct memory) : NULL;

    if (memory)
        memory->space = space;
    add_reference(vmm, memory, handle);
    return key;
}

static void after_create(const struct cuda_call *call, uint64_t handle, uint64_t size,
                         const CUmemAllocationProp *kind)
{
    struct space_id space;

    if (!kind || !is_worth_recording(call, size))
        return;
    if (!find_space_at(call, kind->type, kind->location, &space)) {
        account_unknown_location();
        return;
    }
    if (!call->result)
        pools_record_reserved(call, space);
    account_in(call, space, call->result ? 0 : add_memory(space, handle), size, BLOCK_HAS_HANDLE);
}

/* Returns the memory's key, or 0. */
static uint64_t begin_release(uint64_t handle)
{
    LOCKED(struct vmm, vmm, vmm_slot);
    struct memory *memory = memory_of(vmm, key_of(vmm, handle));

    if (!memory)
        return 0;
    memory->releases_under_way++;
    return table_key(memory);
}

static void end_release(uint64_t key, bool took_effect)
{
    LOCKED(struct vmm, vmm, vmm_slot);
    struct memory *memory = memory_of(vmm, key);

    if (!memory)
        return;
    memory->releases_under_way--;
    if (took_effect && memory->references) {
        memory->references--;
        free_if_unused(vmm, memory);
    }
}

static CUresult release(__typeof__(cuMemRelease) *real, uint64_t handle)
{
    struct cuda_call call = call_begin(API_DRIVER, real, FREES);
    uint64_t key = call.recording ? begin_release(handle) : 0;
    CUresult result = real(handle);
    bool took_effect = call_end(&call, result) && result == CUDA_SUCCESS;

    if (key)
        end_release(key, took_effect);
    return result;
}

static void after_retain(uint64_t handle, uint64_t address)
{
    LOCKED(struct vmm, vmm, vmm_slot);
    const struct vmm_mapping *mapping = vmm ? table_at_most(&vmm->mappings, address) : NULL;

    if (mapping && address - table_key(mapping) < mapping->size)
        add_reference(vmm, memory_of(vmm, mapping->key), handle);
}

/* A process that imports its own memory can get a handle that it already has. */
static void after_import(uint64_t handle)
{
    LOCKED(struct vmm, vmm, vmm_slot);
    struct memory *memory = memory_of(vmm, key_of(vmm, handle));

    /* If every reference is being released, another thread is ending that block, and the driver has
     * reused its handle. */
    if (memory && memory->references > memory->releases_under_way)
        add_reference(vmm, memory, handle);
    else if (memory)
        table_remove(&vmm->keys, handle);
}

static void place(struct memory *memory, uint64_t address)
{
    memory->placed_at = address;
    record_placement(memory->space, table_key(memory), address);
}

static void after_map(uint64_t address, uint64_t size, uint64_t handle)
{
    LOCKED(struct vmm, vmm, vmm_slot);
    struct memory *memory = memory_of(vmm, key_of(vmm, handle));
    struct vmm_mapping *mapping =
        memory ? TABLE_PUT(&vmm->mappings, address, struct vmm_mapping) : NULL;

    if (!mapping)
        return;
    *mapping = (struct vmm_mapping){.key = table_key(memory), .size = size};
    memory->mappings++;
    if (!memory->placed_at)
        place(memory, address);
}

static uint64_t another_address(const struct vmm *vmm, const struct memory *memory)
{
    if (!memory->mappings)
        return 0;
    TABLE_FOR_EACH(const struct vmm_mapping, mapping, &vmm->mappings) {
        if (mapping->key == table_key(memory))
            return table_key(mapping);
    }
    return 0;
}

/* `address` is 0 for a mapping into an array. */
static void drop_mapping(struct vmm *vmm, uint64_t key, uint64_t address)
{
    struct memory *memory = memory_of(vmm, key);

    if (!memory)
        return;
    memory->mappings--;
    if (!free_if_unused(vmm, memory) && address && memory->placed_at == address)
        place(memory, another_address(vmm, memory));
}

/* One cuMemUnmap can cover several mappings, but never a part of one. */
static void after_unmap(uint64_t address, uint64_t size)
{
    LOCKED(struct vmm, vmm, vmm_slot);
    const struct vmm_mapping *mapping;

    while (vmm && (mapping = table_at_least(&vmm->mappings, address)) &&
           table_key(mapping) - address < size) {
        table_remove(&vmm->mappings, table_key(mapping));
        drop_mapping(vmm, mapping->key, table_key(mapping));
    }
}

static void remove_array(struct vmm *vmm, struct array *array)
{
    TABLE_FOR_EACH(const uint64_t, key, &array->regions)
        drop_mapping(vmm, *key, 0);
    table_clear(&array->regions);
    table_remove(&vmm->arrays, table_key(array));
}

void vmm_add_array(uint64_t key, bool is_sparse)
{
    LOCKED(struct vmm, vmm, vmm_slot);
    if (!vmm)
        return;

    struct array *array = table_get(&vmm->arrays, key);
    if (array)
        remove_array(vmm, array);
    if ((array = TABLE_PUT(&vmm->arrays, key, struct array)))
        *array = (struct array){.is_sparse = is_sparse, .since = record_intent()};
}

void vmm_remove_array(uint64_t key, uint64_t intent)
{
    LOCKED(struct vmm, vmm, vmm_slot);
    struct array *array = vmm ? table_get(&vmm->arrays, key) : NULL;

    if (array && array->since <= intent)
        remove_array(vmm, array);
}

/* Identifies a region of a sparse array by a hash of its start. If a region is unmapped as part of
 * a larger one that starts elsewhere, this is missed, and its memory counts until the array is
 * destroyed. */
static uint64_t region_number(const CUarrayMapInfo *request)
{
    const uint64_t odd = UINT64_C(0x9E3779B97F4A7C15);
    __auto_type tail = &request->subresource.miptail;
    __auto_type tile = &request->subresource.sparseLevel;

    if (request->subresourceType == CU_ARRAY_SPARSE_SUBRESOURCE_TYPE_MIPTAIL)
        return ((tail->offset * odd + tail->layer + 1) * odd) >> 1;

    uint64_t number = 0;
    const unsigned parts[] = {tile->level, tile->layer, tile->offsetX, tile->offsetY,
                              tile->offsetZ};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        number = (number + parts[i]) * odd;
    return number >> 1;
}

static void map_region(struct vmm *vmm, const CUarrayMapInfo *request)
{
    struct array *array = table_get(&vmm->arrays, ARRAY_KEY(request->resource.array));
    uint64_t *key =
        array ? TABLE_PUT(&array->regions, array->is_sparse ? region_number(request) : 0, uint64_t)
              : NULL;
    if (!key)
        return;

    uint64_t old = *key;
    bool maps = request->memOperationType == CU_MEM_OPERATION_TYPE_MAP;
    *key = maps ? key_of(vmm, request->memHandle.memHandle) : 0;

    struct memory *memory = memory_of(vmm, *key);
    if (memory)
        memory->mappings++;
    drop_mapping(vmm, old, 0);
}

static void after_map_array(const CUarrayMapInfo *requests, unsigned count)
{
    LOCKED(struct vmm, vmm, vmm_slot);

    for (unsigned i = 0; vmm && i < count; i++)
        map_region(vmm, &requests[i]);
}

#define MAP_ARRAY(requests, count, stream)                                                         \
    ON_SUCCESS(MAPS, real(requests, count, stream), after_map_array(requests, count))

#define ROWS(DRIVER, RUNTIME)                                                                      \
    DRIVER(cuMemCreate, "cuMemCreate", 10020,                                                      \
           (CUmemGenericAllocationHandle * handle, size_t size, const CUmemAllocationProp *kind,   \
            unsigned long long flags),                                                             \
           OBSERVE(ALLOCATES, real(handle, size, kind, flags),                                     \
                   after_create(call, STORED(handle), size, kind)))                                \
    DRIVER(cuMemRelease, "cuMemRelease", 10020, (CUmemGenericAllocationHandle handle),             \
           release(real, handle))                                                                  \
    DRIVER(cuMemRetainAllocationHandle, "cuMemRetainAllocationHandle", 11000,                      \
           (CUmemGenericAllocationHandle * handle, void *address),                                 \
           ON_SUCCESS(RETAINS, real(handle, address),                                              \
                      after_retain(STORED(handle), (uintptr_t)address)))                           \
    DRIVER(cuMemImportFromShareableHandle, "cuMemImportFromShareableHandle", 10020,                \
           (CUmemGenericAllocationHandle * handle, void *shared, CUmemAllocationHandleType type),  \
           ON_SUCCESS(RETAINS, real(handle, shared, type), after_import(STORED(handle))))          \
    DRIVER(cuMemMap, "cuMemMap", 10020,                                                            \
           (CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,  \
            unsigned long long flags),                                                             \
           ON_SUCCESS(MAPS, real(address, size, offset, handle, flags),                            \
                      after_map(address, size, handle)))                                           \
    DRIVER(cuMemUnmap, "cuMemUnmap", 10020, (CUdeviceptr address, size_t size),                    \
           ON_SUCCESS(UNMAPS, real(address, size), after_unmap(address, size)))                    \
    DRIVER(cuMemMapArrayAsync, "cuMemMapArrayAsync", 11010,                                        \
           (CUarrayMapInfo * requests, unsigned count, CUstream stream),                           \
           MAP_ARRAY(requests, count, stream))                                                     \
    DRIVER(cuMemMapArrayAsync_ptsz, "cuMemMapArrayAsync", 11010,                                   \
           (CUarrayMapInfo * requests, unsigned count, CUstream stream),                           \
           MAP_ARRAY(requests, count, stream))

HOOK_TABLE(vmm_hooks, ROWS);
