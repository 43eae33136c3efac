/* Linear, pitched, managed and pinned blocks. The driver's first ABI of these calls, which takes
 * 32-bit sizes, is not hooked. */
#include "account.h"
#include "hook.h"

#define ALLOCATE(real_call, kind, address, size)                                                   \
    OBSERVE(ALLOCATES, real_call, account_allocation(call, kind, STORED(address), size, 0))
#define FREE(real_call, address)                                                                   \
    ON_SUCCESS(FREES, real_call, account_free(call, (uintptr_t)(address)))
#define REGISTER(memory, size, flags)                                                              \
    OBSERVE(ALLOCATES, real(memory, size, flags),                                                  \
            account_allocation(call, SPOOL_PINNED, (uintptr_t)(memory), size, BLOCK_REGISTERED))

/* A failed call returns no pitch, so the width is used instead. */
#define PITCHED(pitch, width, rows) saturating_product(call->result ? (width) : STORED(pitch), rows)

static void account_box(const struct cuda_call *call, const struct cudaPitchedPtr *block,
                        struct cudaExtent extent)
{
    bool is_made = !call->result && block && block->ptr;
    uint64_t rows = saturating_product(extent.height, extent.depth);

    if (is_made)
        account_allocation(call, SPOOL_CUDA, (uintptr_t)block->ptr, block->pitch * rows, 0);
    else if (call->result)
        account_allocation(call, SPOOL_CUDA, 0, saturating_product(extent.width, rows), 0);
}

#define ROWS(DRIVER, RUNTIME)                                                                      \
    DRIVER(cuMemAlloc_v2, "cuMemAlloc", 3020, (CUdeviceptr * address, size_t size),                \
           ALLOCATE(real(address, size), SPOOL_CUDA, address, size))                               \
    RUNTIME(cudaMalloc, (void **block, size_t size),                                               \
            ALLOCATE(real(block, size), SPOOL_CUDA, block, size))                                  \
    DRIVER(cuMemAllocPitch_v2, "cuMemAllocPitch", 3020,                                            \
           (CUdeviceptr * address, size_t * pitch, size_t width, size_t height,                    \
            unsigned element_size),                                                                \
           ALLOCATE(real(address, pitch, width, height, element_size), SPOOL_CUDA, address,        \
                    PITCHED(pitch, width, height)))                                                \
    RUNTIME(cudaMallocPitch, (void **block, size_t *pitch, size_t width, size_t height),           \
            ALLOCATE(real(block, pitch, width, height), SPOOL_CUDA, block,                         \
                     width ? PITCHED(pitch, width, height) : 0))                                   \
    RUNTIME(cudaMalloc3D, (struct cudaPitchedPtr * block, struct cudaExtent extent),               \
            OBSERVE(ALLOCATES, real(block, extent), account_box(call, block, extent)))             \
    DRIVER(cuMemAllocManaged, "cuMemAllocManaged", 6000,                                           \
           (CUdeviceptr * address, size_t size, unsigned flags),                                   \
           ALLOCATE(real(address, size, flags), SPOOL_MANAGED, address, size))                     \
    RUNTIME(cudaMallocManaged, (void **block, size_t size, unsigned flags),                        \
            ALLOCATE(real(block, size, flags), SPOOL_MANAGED, block, size))                        \
    DRIVER(cuMemFree_v2, "cuMemFree", 3020, (CUdeviceptr address), FREE(real(address), address))   \
    RUNTIME(cudaFree, (void *block), FREE(real(block), block))                                     \
    DRIVER(cuMemHostAlloc, "cuMemHostAlloc", 2020, (void **block, size_t size, unsigned flags),    \
           ALLOCATE(real(block, size, flags), SPOOL_PINNED, block, size))                          \
    RUNTIME(cudaHostAlloc, (void **block, size_t size, unsigned flags),                            \
            ALLOCATE(real(block, size, flags), SPOOL_PINNED, block, size))                         \
    DRIVER(cuMemAllocHost_v2, "cuMemAllocHost", 3020, (void **block, size_t size),                 \
           ALLOCATE(real(block, size), SPOOL_PINNED, block, size))                                 \
    RUNTIME(cudaMallocHost, (void **block, size_t size),                                           \
            ALLOCATE(real(block, size), SPOOL_PINNED, block, size))                                \
    DRIVER(cuMemFreeHost, "cuMemFreeHost", 2000, (void *block), FREE(real(block), block))          \
    RUNTIME(cudaFreeHost, (void *block), FREE(real(block), block))                                 \
    DRIVER(cuMemHostRegister, "cuMemHostRegister", 4000,                                           \
           (void *memory, size_t size, unsigned flags), REGISTER(memory, size, flags))             \
    DRIVER(cuMemHostRegister_v2, "cuMemHostRegister", 6050,                                        \
           (void *memory, size_t size, unsigned flags), REGISTER(memory, size, flags))             \
    RUNTIME(cudaHostRegister, (void *memory, size_t size, unsigned flags),                         \
            REGISTER(memory, size, flags))                                                         \
    DRIVER(cuMemHostUnregister, "cuMemHostUnregister", 4000, (void *memory),                       \
           FREE(real(memory), memory))                                                             \
    RUNTIME(cudaHostUnregister, (void *memory), FREE(real(memory), memory))

HOOK_TABLE(block_hooks, ROWS);
