/* What PyTorch needs of CUDA beyond the stand-in, where success alone will not do. The tests
 * compile it against the headers of the runtime that PyTorch was built with, since the properties'
 * layout differs, and preload it before the stand-in's runtime. */
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int cublasCreate_v2(void **handle);
int cuThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode);
int cuStreamCreate(cudaStream_t *stream, unsigned flags);

static char some_object;

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device)
{
    size_t free_bytes, capacity;
    cudaError_t result = cudaMemGetInfo(&free_bytes, &capacity);

    *properties = (struct cudaDeviceProp){
        .name = "stand-in",
        .totalGlobalMem = capacity,
        .major = 8,
        .multiProcessorCount = 16,
        .warpSize = 32,
        .maxThreadsPerBlock = 1024,
        .maxThreadsPerMultiProcessor = 2048,
        .maxBlocksPerMultiProcessor = 32,
        .maxThreadsDim = {1024, 1024, 64},
        .maxGridSize = {INT_MAX, 65535, 65535},
        .sharedMemPerBlock = 48 << 10,
        .sharedMemPerBlockOptin = 163 << 10,
        .sharedMemPerMultiprocessor = 48 << 10,
        .regsPerBlock = 65536,
        .regsPerMultiprocessor = 65536,
        .pciBusID = device,
    };
    return result;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    *count = 1;
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *version)
{
    return cudaRuntimeGetVersion(version);
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device)
{
    (void)device;
    *value = attribute == cudaDevAttrMemoryPoolsSupported;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
    *least = 0;
    *greatest = -1;
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *pointer)
{
    (void)pointer;
    *attributes = (struct cudaPointerAttributes){.type = cudaMemoryTypeUnregistered};
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority)
{
    (void)priority;
    return (cudaError_t)cuStreamCreate(stream, flags);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode)
{
    return (cudaError_t)cuThreadExchangeStreamCaptureMode(mode);
}

#if CUDART_VERSION >= 13000
/* Only one stream captures at a time, so all captures can have the same id. */
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *status,
                                     unsigned long long *id, cudaGraph_t *graph,
                                     const cudaGraphNode_t **dependencies,
                                     const cudaGraphEdgeData **edges, size_t *count)
{
    (void)graph, (void)dependencies, (void)edges, (void)count;
    if (id)
        *id = 1;
    return cudaStreamIsCapturing(stream, status);
}
#endif

const char *cudaGetErrorName(cudaError_t error)
{
    static _Thread_local char text[32];

    snprintf(text, sizeof(text), "error %d", error);
    return text;
}

const char *cudaGetErrorString(cudaError_t error)
{
    return cudaGetErrorName(error);
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, const void *kernel,
                                                                   int threads, size_t shared,
                                                                   unsigned flags)
{
    (void)kernel, (void)threads, (void)shared, (void)flags;
    *blocks = 1;
    return cudaSuccess;
}

/* The backward pass of attention checks that its kernel was built for the device. */
cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *kernel)
{
    (void)kernel;
    *attributes = (struct cudaFuncAttributes){.binaryVersion = 80, .maxThreadsPerBlock = 1024};
    return cudaSuccess;
}

/* No kernel runs, so whatever is read back is zero. */
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    (void)from, (void)stream;
    if (kind == cudaMemcpyDeviceToHost)
        memset(to, 0, bytes);
    return cudaSuccess;
}

int cublasCreate_v2(void **handle)
{
    *handle = &some_object;
    return 0;
}

static int succeed(void)
{
    return 0;
}

/* PyTorch insists on finding many of the driver's calls that it then never makes. */
cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **answer, unsigned version,
                                             unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *status)
{
    __typeof__(cudaGetDriverEntryPointByVersion) *next = dlsym(RTLD_NEXT, __func__);
    cudaError_t result = next(name, answer, version, flags, status);

    if (result == cudaSuccess && !*answer) {
        *answer = succeed;
        if (status)
            *status = cudaDriverEntryPointSuccess;
    }
    return result;
}
