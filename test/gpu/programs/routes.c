#include "routes.h"

#define VERSION 12000

/* NVIDIA's runtime lacks them before 12.5. */
#pragma weak cudaGetDriverEntryPointByVersion
#pragma weak cudaGetDriverEntryPointByVersion_ptsz

struct request {
    const char *name;
    int version;
    cuuint64_t flags;
};

static void *driver_handle(void)
{
    return must_open("libcuda.so.1", RTLD_LOCAL);
}

static void *runtime_handle(void)
{
    return must_open("libcudart.so.13", RTLD_LOCAL);
}

static void *ask_v1(__typeof__(cuGetProcAddress) *resolver, struct request request)
{
    void *answer = NULL;
    CHECK(resolver(request.name, &answer, request.version, request.flags) == 0 && answer);
    return answer;
}

static void *ask_v2(__typeof__(cuGetProcAddress_v2) *resolver, struct request request)
{
    void *answer = NULL;
    CHECK(resolver(request.name, &answer, request.version, request.flags, NULL) == 0 && answer);
    return answer;
}

static void *ask_runtime(__typeof__(cudaGetDriverEntryPoint) *resolver, struct request request)
{
    void *answer = NULL;
    CHECK(resolver(request.name, &answer, request.flags, NULL) == cudaSuccess && answer);
    return answer;
}

static void *ask_runtime_by_version(__typeof__(cudaGetDriverEntryPointByVersion) *resolver,
                                    struct request request)
{
    void *answer = NULL;
    CHECK(resolver(request.name, &answer, request.version, request.flags, NULL) == 0 && answer);
    return answer;
}

/* A _ptsz resolver gives the per-thread form by default. */
static struct request with_other_default(struct request request)
{
    request.flags = request.flags ? cudaEnableDefault : cudaEnableLegacyStream;
    return request;
}

/* The routes that take a base name. */
static void *resolve(const char *route, struct request request)
{
    const struct request first = {"cuGetProcAddress", 11030, 0},
                         second = {"cuGetProcAddress", 12000, 0};

    if (!strcmp(route, "resolver-v1"))
        return ask_v1(cuGetProcAddress, request);
    if (!strcmp(route, "resolver-v2"))
        return ask_v2(cuGetProcAddress_v2, request);
    if (!strcmp(route, "resolver-v1-for-v2"))
        return ask_v2(ask_v1(LOOK_UP(driver_handle(), cuGetProcAddress), second), request);
    if (!strcmp(route, "resolver-v2-for-v1"))
        return ask_v1(ask_v2(LOOK_UP(driver_handle(), cuGetProcAddress_v2), first), request);
    if (!strcmp(route, "entry-point"))
        return ask_runtime(cudaGetDriverEntryPoint, request);
    if (!strcmp(route, "entry-point-ptsz"))
        return ask_runtime(cudaGetDriverEntryPoint_ptsz, with_other_default(request));
    if (!strcmp(route, "entry-point-by-version"))
        return ask_runtime_by_version(cudaGetDriverEntryPointByVersion, request);
    if (!strcmp(route, "entry-point-by-version-ptsz"))
        return ask_runtime_by_version(cudaGetDriverEntryPointByVersion_ptsz,
                                      with_other_default(request));
    CHECK(!strcmp(route, "entry-point-for-resolver"));
    return ask_v2(ask_runtime(LOOK_UP(runtime_handle(), cudaGetDriverEntryPoint), second), request);
}

bool route_is_runtime(const char *route)
{
    return !strncmp(route, "runtime-", strlen("runtime-"));
}

void *route_function(const char *route, const char *symbol, int version, void *linked)
{
    bool is_runtime_call = !strncmp(symbol, "cuda", strlen("cuda"));
    bool takes_no_version = !strcmp(route, "entry-point") || !strcmp(route, "entry-point-ptsz");
    char name[64];

    if (strstr(route, "-linked") || is_runtime_call != route_is_runtime(route) ||
        (version && takes_no_version))
        return linked;
    if (strstr(route, "-default"))
        return must_find(RTLD_DEFAULT, symbol);
    if (!strcmp(route, "driver-next"))
        return must_find(RTLD_NEXT, symbol);
    if (!strcmp(route, "driver-program-handle"))
        return must_find(must_open(NULL, RTLD_LOCAL), symbol);
    if (strstr(route, "-handle"))
        return must_find(is_runtime_call ? runtime_handle() : driver_handle(), symbol);

    snprintf(name, sizeof(name), "%.*s", (int)strcspn(symbol, "_"), symbol);
    return resolve(route, (struct request){name, version ? version : VERSION,
                                           strstr(symbol, "_ptsz")
                                               ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
                                               : 0});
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
    return (struct route){.driver_alloc = resolve(name, (struct request){"cuMemAlloc", VERSION, 0}),
                          .driver_free = resolve(name, (struct request){"cuMemFree", VERSION, 0})};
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
