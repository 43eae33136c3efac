/* The stand-in's cudart. It finds the driver as NVIDIA's does: dlopen, one dlsym for the resolver,
 * the resolver asked for itself, and all else through that answer. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "standin.h"

#ifndef STANDIN_RUNTIME_VERSION
#define STANDIN_RUNTIME_VERSION 13000
#endif

static struct {
    __typeof__(cuGetProcAddress_v2) *resolve;
    __typeof__(cuInit) *init;
    __typeof__(cuDevicePrimaryCtxRetain) *retain_context;
    __typeof__(cuCtxGetCurrent) *get_context;
    __typeof__(cuCtxSetCurrent) *set_context;
    __typeof__(cuCtxGetDevice) *get_device;
    __typeof__(cuMemAlloc_v2) *allocate;
    __typeof__(cuMemFree_v2) *release;
} driver;

static cudaError_t start_result = cudaErrorInsufficientDriver;
static _Thread_local cudaError_t last_error;
static _Thread_local int chosen_device; /* counts while the thread has no context */

/* The codes that the stand-in's driver gives mean the same in the runtime. */
static cudaError_t remember(int result)
{
    if (result)
        last_error = (cudaError_t)result;
    return (cudaError_t)result;
}

/* libc's own dlsym, which a preload does not replace on libc's handle. */
static __typeof__(dlsym) *unhooked_dlsym(void)
{
    void *found = dlsym(dlopen("libc.so.6", RTLD_NOW), "dlsym");
    return found ? found : dlsym(dlopen("libdl.so.2", RTLD_NOW), "dlsym");
}

static void load_driver(void)
{
    __typeof__(dlsym) *look_up = getenv("STANDIN_UNSEEN_DRIVER") ? unhooked_dlsym() : dlsym;
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    __typeof__(cuGetProcAddress_v2) *first =
        library ? look_up(library, "cuGetProcAddress_v2") : NULL;

    if (!first || first("cuGetProcAddress", (void **)&driver.resolve, 12000, 0, NULL))
        return;
    driver.resolve("cuInit", (void **)&driver.init, 2000, 0, NULL);
    driver.resolve("cuDevicePrimaryCtxRetain", (void **)&driver.retain_context, 7000, 0, NULL);
    driver.resolve("cuCtxGetCurrent", (void **)&driver.get_context, 4000, 0, NULL);
    driver.resolve("cuCtxSetCurrent", (void **)&driver.set_context, 4000, 0, NULL);
    driver.resolve("cuCtxGetDevice", (void **)&driver.get_device, 2000, 0, NULL);
    driver.resolve("cuMemAlloc", (void **)&driver.allocate, 3020, 0, NULL);
    driver.resolve("cuMemFree", (void **)&driver.release, 3020, 0, NULL);
    start_result = (cudaError_t)driver.init(0);
}

static int start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load_driver);
    return start_result;
}

static int use_device(int device)
{
    CUcontext context;
    int result = driver.retain_context(&context, device);

    return result ? result : (int)driver.set_context(context);
}

static int start_context(void)
{
    CUcontext context = NULL;
    int result = start();

    if (!result)
        result = driver.get_context(&context);
    return result || context ? result : use_device(chosen_device);
}

cudaError_t cudaRuntimeGetVersion(int *version)
{
    *version = STANDIN_RUNTIME_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetLastError(void)
{
    cudaError_t result = last_error;

    last_error = cudaSuccess;
    return result;
}

cudaError_t cudaSetDevice(int device)
{
    int result = start();

    if (!result)
        result = use_device(device);
    if (!result)
        chosen_device = device;
    return remember(result);
}

cudaError_t cudaGetDevice(int *device)
{
    int result = start();

    if (!result && driver.get_device(device) != CUDA_SUCCESS)
        *device = chosen_device;
    return remember(result);
}

cudaError_t cudaMalloc(void **block, size_t size)
{
    CUdeviceptr address = 0;
    int result = block ? start_context() : cudaErrorInvalidValue;

    if (!result && size)
        result = driver.allocate(&address, size);
    if (!result)
        *block = (void *)address;
    return remember(result);
}

cudaError_t cudaFree(void *block)
{
    int result = start_context();

    if (!result && block)
        result = driver.release((CUdeviceptr)block);
    return remember(result);
}

static cudaError_t entry_point(const char *name, void **answer, unsigned version,
                               unsigned long long flags,
                               enum cudaDriverEntryPointQueryResult *status)
{
    int result = start();

    if (!result)
        result = driver.resolve(name, answer, (int)version, flags,
                                (CUdriverProcAddressQueryResult *)status);
    return remember(result);
}

cudaError_t cudaGetDriverEntryPoint(const char *name, void **answer, unsigned long long flags,
                                    enum cudaDriverEntryPointQueryResult *status)
{
    return entry_point(name, answer, STANDIN_RUNTIME_VERSION, flags, status);
}

cudaError_t cudaGetDriverEntryPoint_ptsz(const char *name, void **answer, unsigned long long flags,
                                         enum cudaDriverEntryPointQueryResult *status)
{
    return entry_point(name, answer, STANDIN_RUNTIME_VERSION,
                       flags ? flags : cudaEnablePerThreadDefaultStream, status);
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **answer, unsigned version,
                                             unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *status)
{
    return entry_point(name, answer, version, flags, status);
}

cudaError_t cudaGetDriverEntryPointByVersion_ptsz(const char *name, void **answer, unsigned version,
                                                  unsigned long long flags,
                                                  enum cudaDriverEntryPointQueryResult *status)
{
    return entry_point(name, answer, version, flags ? flags : cudaEnablePerThreadDefaultStream,
                       status);
}
