#include "extension.h"

#include "check.h"

static cudaError_t work(__typeof__(cudaMalloc) *allocate, __typeof__(cudaFree) *release,
                        size_t size)
{
    void *block;

    CHECK(allocate(&block, size) == cudaSuccess);
    CHECK(allocate(&block, size + 1) == cudaSuccess);
    CHECK(release(block) == cudaSuccess);
    CHECK(allocate(&block, (size_t)1 << 40) == cudaErrorMemoryAllocation);
    return cudaGetLastError();
}

cudaError_t extension_work(size_t size)
{
    return work(cudaMalloc, cudaFree, size);
}

cudaError_t extension_work_by_default(size_t size)
{
    return work(LOOK_UP(RTLD_DEFAULT, cudaMalloc), LOOK_UP(RTLD_DEFAULT, cudaFree), size);
}

cudaError_t extension_forward(void **block, size_t size)
{
    return cudaMalloc(block, size);
}
