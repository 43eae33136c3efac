/* The runtime's calls that make and free memory. These record only what no driver hook saw: a
 * failure inside the runtime, or the calls of a runtime that found the driver behind our back. */
#include "account.h"
#include "hook.h"

static cudaError_t allocate(__typeof__(cudaMalloc) *real, void **block, size_t size)
{
    struct call call = account_begin(LAYER_RUNTIME, real);
    cudaError_t result = real(block, size);

    account_allocation(&call, result, result == cudaSuccess && block ? (uintptr_t)*block : 0, size);
    return result;
}

static cudaError_t release(__typeof__(cudaFree) *real, void *block)
{
    struct call call = account_begin(LAYER_RUNTIME, real);
    cudaError_t result = real(block);

    account_free(&call, result, (uintptr_t)block);
    return result;
}

#define ROWS(DRIVER, RUNTIME)                                                                      \
    RUNTIME(cudaMalloc, (void **block, size_t size), allocate(real, block, size))                  \
    RUNTIME(cudaFree, (void *block), release(real, block))

HOOK_TABLE(runtime_hooks, ROWS);
