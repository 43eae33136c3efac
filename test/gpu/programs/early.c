/* A library that finds the driver in its constructor, which may run before memtrace's. */
#include "check.h"

static __typeof__(cuMemFree_v2) *release;
static CUdeviceptr address;

__attribute__((constructor)) static void allocate_early(void)
{
    void *driver = must_open("libcuda.so.1", RTLD_LOCAL);

    release = LOOK_UP(driver, cuMemFree_v2);
    CHECK(LOOK_UP(driver, standin_use_device)(1) == CUDA_SUCCESS);
    CHECK(LOOK_UP(driver, cuMemAlloc_v2)(&address, 100) == CUDA_SUCCESS);
}

__attribute__((destructor)) static void free_late(void)
{
    CHECK(release(address) == CUDA_SUCCESS);
}
