/* Starts NVIDIA's own runtime over the stand-in driver. It cannot get as far as allocating, but by
 * then it has filled its table of driver calls. This program finds two entries of that table,
 * prints whose they are, and calls them as the runtime would. */
#include "check.h"

/* Unlike dladdr(), dladdr1() does not look behind a wrapper. */
static const char *owner(const void *address)
{
    Dl_info place;
    return dladdr1(address, &place, NULL, 0) ? basename(place.dli_fname) : "nobody";
}

static void *held_by_runtime(void *driver, const char *name)
{
    void **slot = LOOK_UP(driver, standin_answer_slot)(name);

    CHECK(slot);
    printf("%s holds %s of %s\n", owner(slot), name, owner(*slot));
    return *slot;
}

int main(void)
{
    void *driver = must_open("libcuda.so.1", RTLD_LOCAL), *block;

    CHECK(cudaMalloc(&block, 55) != cudaSuccess);

    __typeof__(cuMemAlloc_v2) *allocate = held_by_runtime(driver, "cuMemAlloc");
    __typeof__(cuMemFree_v2) *release = held_by_runtime(driver, "cuMemFree");
    CUdeviceptr address;

    CHECK(LOOK_UP(driver, standin_use_device)(1) == CUDA_SUCCESS);
    CHECK(allocate(&address, 1000) == CUDA_SUCCESS);
    CHECK(allocate(&address, 234) == CUDA_SUCCESS);
    CHECK(release(address) == CUDA_SUCCESS);
    return 0;
}
