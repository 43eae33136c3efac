#include "routes.h"

#define VERSION 12000

static void *driver_handle(void)
{
    return must_open("libcuda.so.1", RTLD_LOCAL);
}

static void *runtime_handle(void)
{
    return must_open("libcudart.so.13", RTLD_LOCAL);
}

static void *ask_v1(__typeof__(cuGetProcAddress) *resolver, const char *name, int version)
{
    void *answer = NULL;
    CHECK(resolver(name, &answer, version, 0) == CUDA_SUCCESS && answer);
    return answer;
}

static void *ask_v2(__typeof__(cuGetProcAddress_v2) *resolver, const char *name, int version)
{
    void *answer = NULL;
    CHECK(resolver(name, &answer, version, 0, NULL) == CUDA_SUCCESS && answer);
    return answer;
}

static void *ask_runtime(__typeof__(cudaGetDriverEntryPoint) *resolver, const char *name)
{
    void *answer = NULL;
    CHECK(resolver(name, &answer, cudaEnableDefault, NULL) == cudaSuccess && answer);
    return answer;
}

static void *ask_runtime_by_version(__typeof__(cudaGetDriverEntryPointByVersion) *resolver,
                                    const char *name)
{
    void *answer = NULL;
    CHECK(resolver(name, &answer, VERSION, cudaEnableDefault, NULL) == cudaSuccess && answer);
    return answer;
}

/* The routes that take a base name. */
static void *resolve(const char *route, const char *name)
{
    const char *itself = "cuGetProcAddress";

    if (!strcmp(route, "resolver-v1"))
        return ask_v1(cuGetProcAddress, name, VERSION);
    if (!strcmp(route, "resolver-v2"))
        return ask_v2(cuGetProcAddress_v2, name, VERSION);
    if (!strcmp(route, "resolver-v1-for-v2"))
        return ask_v2(ask_v1(LOOK_UP(driver_handle(), cuGetProcAddress), itself, 12000), name,
                      VERSION);
    if (!strcmp(route, "resolver-v2-for-v1"))
        return ask_v1(ask_v2(LOOK_UP(driver_handle(), cuGetProcAddress_v2), itself, 11030), name,
                      VERSION);
    if (!strcmp(route, "entry-point"))
        return ask_runtime(cudaGetDriverEntryPoint, name);
    if (!strcmp(route, "entry-point-ptsz"))
        return ask_runtime(cudaGetDriverEntryPoint_ptsz, name);
    if (!strcmp(route, "entry-point-by-version"))
        return ask_runtime_by_version(cudaGetDriverEntryPointByVersion, name);
    if (!strcmp(route, "entry-point-by-version-ptsz"))
        return ask_runtime_by_version(cudaGetDriverEntryPointByVersion_ptsz, name);
    CHECK(!strcmp(route, "entry-point-for-resolver"));
    return ask_v2(ask_runtime(LOOK_UP(runtime_handle(), cudaGetDriverEntryPoint), itself), name,
                  VERSION);
}

static struct route driver_route(void *handle)
{
    return (struct route){.driver_alloc = LOOK_UP(handle, cuMemAlloc_v2),
                          .driver_free = LOOK_UP(handle, cuMemFree_v2)};
}

static struct route runtime_route(void *handle)
{
    return (struct route){.runtime_alloc = LOOK_UP(handle, cudaMalloc),
                          .runtime_free = LOOK_UP(handle, cudaFree)};
}

struct route route_open(const char *name)
{
    if (!strcmp(name, "driver-linked"))
        return (struct route){.driver_alloc = cuMemAlloc_v2, .driver_free = cuMemFree_v2};
    if (!strcmp(name, "driver-handle"))
        return driver_route(driver_handle());
    if (!strcmp(name, "driver-default"))
        return driver_route(RTLD_DEFAULT);
    if (!strcmp(name, "driver-next"))
        return driver_route(RTLD_NEXT);
    if (!strcmp(name, "driver-program-handle"))
        return driver_route(must_open(NULL, RTLD_LOCAL));
    if (!strcmp(name, "runtime-linked"))
        return (struct route){.runtime_alloc = cudaMalloc, .runtime_free = cudaFree};
    if (!strcmp(name, "runtime-handle"))
        return runtime_route(runtime_handle());
    if (!strcmp(name, "runtime-default"))
        return runtime_route(RTLD_DEFAULT);
    return (struct route){.driver_alloc = resolve(name, "cuMemAlloc"),
                          .driver_free = resolve(name, "cuMemFree")};
}

int route_alloc(const struct route *route, CUdeviceptr *address, size_t size)
{
    if (route->driver_alloc)
        return route->driver_alloc(address, size);

    void *block = (void *)*address;
    int result = route->runtime_alloc(&block, size);
    *address = (CUdeviceptr)block;
    return result;
}

int route_free(const struct route *route, CUdeviceptr address)
{
    if (route->driver_free)
        return route->driver_free(address);
    return route->runtime_free((void *)address);
}
