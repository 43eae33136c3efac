/* loading SCENARIO: a program that is linked with no CUDA library, and loads some later. */
#include <sys/mman.h>

#include "check.h"
#include "extension.h"

#define TOO_MUCH ((size_t)1 << 40)

static void use_extension(void *extension, size_t size)
{
    CHECK(LOOK_UP(extension, extension_work)(size) == cudaErrorMemoryAllocation);
}

static void two_local_runtimes(void)
{
    void *older = must_open("libextension12.so", RTLD_LOCAL);
    void *newer = must_open("libextension13.so", RTLD_LOCAL);

    for (size_t size = 100; size <= 300; size += 100) {
        use_extension(older, size);
        use_extension(newer, size + 10);
        CHECK(LOOK_UP(older, extension_work_by_default)(size + 20) == cudaErrorMemoryAllocation);
        CHECK(LOOK_UP(newer, extension_work_by_default)(size + 30) == cudaErrorMemoryAllocation);
    }
    CHECK(!dlsym(RTLD_DEFAULT, "cudaMalloc") && dlerror());
}

static void global_and_local_runtime(void)
{
    use_extension(must_open("libextension13.so", RTLD_GLOBAL), 100);
    use_extension(must_open("libextension12.so", RTLD_LOCAL), 200);
}

static void two_runtime_handles(void)
{
    void *older = must_open("libcudart.so.12", RTLD_LOCAL);
    void *newer = must_open("libcudart.so.13", RTLD_LOCAL);
    __typeof__(cudaMalloc) *older_alloc = LOOK_UP(older, cudaMalloc);
    __typeof__(cudaMalloc) *newer_alloc = LOOK_UP(newer, cudaMalloc);
    void *block;

    CHECK(older_alloc(&block, TOO_MUCH) == cudaErrorMemoryAllocation);
    CHECK(newer_alloc(&block, 100) == cudaSuccess);
    CHECK(LOOK_UP(older, cudaGetLastError)() == cudaErrorMemoryAllocation);
    CHECK(LOOK_UP(newer, cudaGetLastError)() == cudaSuccess);
    CHECK(LOOK_UP(older, cudaFree)(block) == cudaSuccess);
    CHECK(LOOK_UP(older, cudaMalloc) == older_alloc);
}

static void tail_call(void)
{
    void *block;
    CHECK(LOOK_UP(must_open("libextension12.so", RTLD_LOCAL), extension_forward)(&block, 100) == 0);
}

static void extension_linked_with_memtrace(void)
{
    void *extension = must_open("libextension_linked.so", RTLD_LOCAL), *block;

    use_extension(extension, 100);
    CHECK(LOOK_UP(extension, cudaMalloc)(&block, 200) == cudaSuccess);
}

/* Keeps the next library from landing where an unloaded one was. */
static void occupy(void *address)
{
    CHECK(mmap(address, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) ==
          address);
}

/* The runtime moves each time, while the calls to it come from the same places. */
static void reloading(void)
{
    for (size_t size = 1; size <= 20; size++) {
        void *extension = must_open("libextension12.so", RTLD_LOCAL), *block;
        Dl_info runtime;

        use_extension(extension, 100 * size);
        CHECK(LOOK_UP(extension, extension_forward)(&block, size) == cudaSuccess);
        CHECK(LOOK_UP(extension, cudaFree)(block) == cudaSuccess);
        CHECK(dladdr(LOOK_UP(extension, cudaGetLastError), &runtime));
        CHECK(dlclose(extension) == 0);
        occupy(runtime.dli_fbase);
    }
}

/* Works with a driver of any age. */
static void driver_handle(void)
{
    void *driver = must_open("libcuda.so.1", RTLD_LOCAL);
    __typeof__(cuMemAlloc_v2) *allocate = LOOK_UP(driver, cuMemAlloc_v2);
    CUdeviceptr address;
    Dl_info place;

    CHECK(LOOK_UP(driver, standin_use_device)(1) == CUDA_SUCCESS);
    CHECK(allocate(&address, 100) == CUDA_SUCCESS && !dlerror());
    CHECK(dladdr1(allocate, &place, NULL, 0)); /* dladdr() would look behind a wrapper */
    printf("%s\n", basename(place.dli_fname));
}

static void no_driver(void)
{
    void *runtime = must_open("libcudart.so.13", RTLD_LOCAL), *block;

    CHECK(LOOK_UP(runtime, cudaMalloc)(&block, 100) == cudaErrorInsufficientDriver);
    CHECK(LOOK_UP(runtime, cudaGetLastError)() == cudaErrorInsufficientDriver);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"two-local-runtimes", two_local_runtimes},
        {"global-and-local-runtime", global_and_local_runtime},
        {"two-runtime-handles", two_runtime_handles},
        {"tail-call", tail_call},
        {"extension-linked-with-memtrace", extension_linked_with_memtrace},
        {"reloading", reloading},
        {"driver-handle", driver_handle},
        {"no-driver", no_driver},
        {NULL, NULL},
    };
    return run_scenario(scenarios, argc, argv);
}
