/* Stream-ordered blocks and their pools. They belong to no context. On a capturing stream the same
 * calls only add nodes, which graphs.c finds later. */
#include "pools.h"

#include "account.h"
#include "gpu_events.h"
#include "hook.h"
#include "query.h"
#include "shared_state.h"
#include "table.h"

/* The key of a device's pool for graphs. No real handle is this small. */
#define GRAPH_POOL_KEY(device) ((uint64_t)(device) + 1)

struct cuda_pool {
    struct space_id space;
    bool is_created; /* by the program, so it lasts until it is destroyed */
};

struct pools {
    struct lock lock;
    struct table known; /* handle: struct pool */
};

static void *_Atomic pools_slot;

static void note_pool(uint64_t handle, struct cuda_pool model)
{
    LOCKED(struct pools, pools, pools_slot);
    struct cuda_pool *pool =
        pools && handle ? TABLE_PUT(&pools->known, handle, struct cuda_pool) : NULL;

    if (pool)
        *pool = (struct cuda_pool){model.space, model.is_created || pool->is_created};
}

/* Returns false if the pool is unknown. */
static bool look_up(CUmemoryPool handle, struct cuda_pool *copy, bool forget)
{
    LOCKED(struct pools, pools, pools_slot);
    const struct cuda_pool *pool = pools ? table_get(&pools->known, (uintptr_t)handle) : NULL;

    if (pool)
        *copy = *pool;
    if (pool && forget)
        table_remove(&pools->known, (uintptr_t)handle);
    return pool;
}

static bool is_on_device(const struct cuda_pool *pool, uint32_t device)
{
    return pool->space.kind == SPOOL_CUDA && pool->space.index == device;
}

void pools_note_graph(struct space_id space)
{
    if (space.kind == SPOOL_CUDA)
        note_pool(GRAPH_POOL_KEY(space.index),
                  (struct cuda_pool){.space = space, .is_created = true});
}

void pools_forget_default(int device)
{
    LOCKED(struct pools, pools, pools_slot);
    if (!pools)
        return;
    TABLE_FOR_EACH(const struct cuda_pool, pool, &pools->known) {
        if (is_on_device(pool, device) && !pool->is_created)
            table_remove(&pools->known, table_key(pool));
    }
}

static bool has_pools(uint32_t device)
{
    LOCKED(struct pools, pools, pools_slot);
    if (!pools)
        return false;
    TABLE_FOR_EACH(const struct cuda_pool, pool, &pools->known) {
        if (is_on_device(pool, device))
            return true;
    }
    return false;
}

/* The lock keeps a pool from being destroyed during the query, and keeps the readings in order. */
static void record_reserved(const struct cuda_call *call, struct space_id space)
{
    __auto_type ask_pool = DEFINITION_BESIDE(cuMemPoolGetAttribute, call->real);
    __auto_type ask_graphs = DEFINITION_BESIDE(cuDeviceGetGraphMemAttribute, call->real);
    RELAXED(relaxed, call->real);
    LOCKED(struct pools, pools, pools_slot);
    uint64_t total = 0;

    if (!pools || !relaxed.is_safe)
        return;
    TABLE_FOR_EACH(const struct cuda_pool, pool, &pools->known) {
        cuuint64_t bytes = 0;
        int result = CUDA_SUCCESS;

        if (table_key(pool) == GRAPH_POOL_KEY(space.index))
            result =
                QUERY_WITH(ask_graphs, space.index, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &bytes);
        else if (is_on_device(pool, space.index))
            result = QUERY_WITH(ask_pool, (CUmemoryPool)table_key(pool),
                                CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes);
        if (result != CUDA_SUCCESS)
            return;
        total += bytes;
    }
    record_gauge(space, GAUGE_RESERVED, total);
}

void pools_record_reserved(const struct cuda_call *call, struct space_id space)
{
    if (space.kind == SPOOL_CUDA && has_pools(space.index))
        record_reserved(call, space);
}

/* Asks the driver where the block lies. The pool's device can differ from the stream's, and a pool
 * can also be in host memory. */
static bool read_space(const struct cuda_call *call, uint64_t address, struct space_id *space)
{
    CUpointer_attribute names[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE};
    unsigned type = 0, is_managed = 0;
    int device = -1;
    CUmemoryPool pool = NULL;
    void *values[] = {&type, &is_managed, &device, &pool};

    if (!QUERY(call->real, cuPointerGetAttributes, 4, names, values, address) || !type)
        return false;
    if (is_managed)
        *space = MANAGED_SPACE;
    else
        *space = type == CU_MEMORYTYPE_HOST ? PINNED_SPACE : device_space(call, device);
    note_pool((uintptr_t)pool, (struct cuda_pool){.space = *space});
    return true;
}

static void account_pooled(const struct cuda_call *call, uint64_t address, uint64_t size,
                           CUmemoryPool handle, CUstream stream)
{
    struct cuda_pool pool;

    if (!is_worth_recording(call, size) || (address && was_captured(call, stream)))
        return;
    if (!(address && read_space(call, address, &pool.space)) && !look_up(handle, &pool, false))
        pool.space = device_space(call, current_device(call));
    if (address) {
        pools_record_reserved(call, pool.space);
        gpu_events_mark(call, stream);
    }
    account_in(call, pool.space, address, size, BLOCK_STREAM_ORDERED);
}

static void account_pooled_free(const struct cuda_call *call, uint64_t address, CUstream stream)
{
    if (!address || was_captured(call, stream))
        return;
    gpu_events_mark(call, stream);
    account_free(call, address);
}

static void after_creation(const struct cuda_call *call, uint64_t handle, int type, int place,
                           int id)
{
    CUmemLocation location = {.type = place, .id = id};
    struct cuda_pool pool = {.is_created = true};

    /* A pool in an unknown location is not noted. The driver can still say where each of its blocks
     * lies. */
    if (find_space_at(call, type, location, &pool.space))
        note_pool(handle, pool);
}

/* The default pool is noted so that a failure in it is listed under its own device, and not the
 * current one. */
static void after_default_pool(const struct cuda_call *call, uint64_t handle, int device)
{
    note_pool(handle, (struct cuda_pool){.space = device_space(call, device)});
}

static void after_trim(const struct cuda_call *call, CUmemoryPool handle)
{
    struct cuda_pool pool;

    if (look_up(handle, &pool, false))
        pools_record_reserved(call, pool.space);
}

/* The outermost hook has taken the pool out of the table, so only that hook gets here. It puts the
 * pool back if the call failed. */
static void after_destruction(const struct cuda_call *call, CUmemoryPool handle,
                              struct cuda_pool pool)
{
    if (call->result)
        note_pool((uintptr_t)handle, pool);
    else if (pool.space.kind == SPOOL_CUDA)
        record_reserved(call, pool.space);
}

#define DESTROY(handle)                                                                            \
    ({                                                                                             \
        struct cuda_pool pool;                                                                     \
        bool is_known = record_is_on() && look_up(handle, &pool, true);                            \
        struct cuda_call call = {.real = real, .api = api, .result = real(handle)};                \
        if (is_known)                                                                              \
            after_destruction(&call, handle, pool);                                                \
        call.result;                                                                               \
    })

#define ALLOCATE(real_call, pool, stream)                                                          \
    OBSERVE(ALLOCATES, real_call, account_pooled(call, STORED(block), size, pool, stream))
#define FREE(real_call, stream)                                                                    \
    ON_SUCCESS(FREES, real_call, account_pooled_free(call, (uintptr_t)block, stream))
#define CREATE(pool, kind)                                                                         \
    ON_SUCCESS(CHANGES_POOL, real(pool, kind),                                                     \
               after_creation(call, STORED(pool), (kind)->allocType, (kind)->location.type,        \
                              (kind)->location.id))
#define GET_DEFAULT(pool, device)                                                                  \
    ON_SUCCESS(CHANGES_POOL, real(pool, device), after_default_pool(call, STORED(pool), device))
#define TRIM(pool, keep) ON_SUCCESS(CHANGES_POOL, real(pool, keep), after_trim(call, pool))
#define TRIM_GRAPHS(device)                                                                        \
    ON_SUCCESS(                                                                                    \
        CHANGES_POOL, real(device),                                                                \
        pools_record_reserved(call, (struct space_id){.kind = SPOOL_CUDA, .index = (device)}))

#define ROWS(DRIVER, RUNTIME)                                                                      \
    DRIVER(cuMemAllocAsync, "cuMemAllocAsync", 11020,                                              \
           (CUdeviceptr * block, size_t size, CUstream stream),                                    \
           ALLOCATE(real(block, size, stream), NULL, stream))                                      \
    RUNTIME(cudaMallocAsync, (void **block, size_t size, cudaStream_t stream),                     \
            ALLOCATE(real(block, size, stream), NULL, stream))                                     \
    DRIVER(cuMemAllocAsync_ptsz, "cuMemAllocAsync", 11020,                                         \
           (CUdeviceptr * block, size_t size, CUstream stream),                                    \
           ALLOCATE(real(block, size, stream), NULL, per_thread(stream)))                          \
    RUNTIME(cudaMallocAsync_ptsz, (void **block, size_t size, cudaStream_t stream),                \
            ALLOCATE(real(block, size, stream), NULL, per_thread(stream)))                         \
    DRIVER(cuMemAllocFromPoolAsync, "cuMemAllocFromPoolAsync", 11020,                              \
           (CUdeviceptr * block, size_t size, CUmemoryPool pool, CUstream stream),                 \
           ALLOCATE(real(block, size, pool, stream), pool, stream))                                \
    RUNTIME(cudaMallocFromPoolAsync,                                                               \
            (void **block, size_t size, cudaMemPool_t pool, cudaStream_t stream),                  \
            ALLOCATE(real(block, size, pool, stream), pool, stream))                               \
    DRIVER(cuMemAllocFromPoolAsync_ptsz, "cuMemAllocFromPoolAsync", 11020,                         \
           (CUdeviceptr * block, size_t size, CUmemoryPool pool, CUstream stream),                 \
           ALLOCATE(real(block, size, pool, stream), pool, per_thread(stream)))                    \
    RUNTIME(cudaMallocFromPoolAsync_ptsz,                                                          \
            (void **block, size_t size, cudaMemPool_t pool, cudaStream_t stream),                  \
            ALLOCATE(real(block, size, pool, stream), pool, per_thread(stream)))                   \
    DRIVER(cuMemFreeAsync, "cuMemFreeAsync", 11020, (CUdeviceptr block, CUstream stream),          \
           FREE(real(block, stream), stream))                                                      \
    RUNTIME(cudaFreeAsync, (void *block, cudaStream_t stream), FREE(real(block, stream), stream))  \
    DRIVER(cuMemFreeAsync_ptsz, "cuMemFreeAsync", 11020, (CUdeviceptr block, CUstream stream),     \
           FREE(real(block, stream), per_thread(stream)))                                          \
    RUNTIME(cudaFreeAsync_ptsz, (void *block, cudaStream_t stream),                                \
            FREE(real(block, stream), per_thread(stream)))                                         \
    DRIVER(cuMemPoolCreate, "cuMemPoolCreate", 11020,                                              \
           (CUmemoryPool * pool, const CUmemPoolProps *kind), CREATE(pool, kind))                  \
    RUNTIME(cudaMemPoolCreate, (cudaMemPool_t * pool, const struct cudaMemPoolProps *kind),        \
            CREATE(pool, kind))                                                                    \
    DRIVER(cuDeviceGetDefaultMemPool, "cuDeviceGetDefaultMemPool", 11020,                          \
           (CUmemoryPool * pool, CUdevice device), GET_DEFAULT(pool, device))                      \
    RUNTIME(cudaDeviceGetDefaultMemPool, (cudaMemPool_t * pool, int device),                       \
            GET_DEFAULT(pool, device))                                                             \
    DRIVER(cuMemPoolTrimTo, "cuMemPoolTrimTo", 11020, (CUmemoryPool pool, size_t keep),            \
           TRIM(pool, keep))                                                                       \
    RUNTIME(cudaMemPoolTrimTo, (cudaMemPool_t pool, size_t keep), TRIM(pool, keep))                \
    DRIVER(cuDeviceGraphMemTrim, "cuDeviceGraphMemTrim", 11040, (CUdevice device),                 \
           TRIM_GRAPHS(device))                                                                    \
    RUNTIME(cudaDeviceGraphMemTrim, (int device), TRIM_GRAPHS(device))                             \
    DRIVER(cuMemPoolDestroy, "cuMemPoolDestroy", 11020, (CUmemoryPool handle), DESTROY(handle))    \
    RUNTIME(cudaMemPoolDestroy, (cudaMemPool_t handle), DESTROY(handle))

HOOK_TABLE(pool_hooks, ROWS);
