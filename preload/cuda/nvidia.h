/* NVIDIA's declarations under the names that their libraries export: the macros that turn
 * cuMemAlloc into cuMemAlloc_v2 are off, and every ABI of a call has its own prototype. */
#pragma once

#define __CUDA_API_VERSION_INTERNAL
#define CUDA_ENABLE_DEPRECATED
#include <cuda.h>
#include <cuda_runtime_api.h>

#if CUDA_VERSION < 12000
#error "the CUDA hooks need the headers of CUDA 12.0 or later"
#endif

/* A program may bring a newer runtime than the headers that we were built with. */
#if CUDA_VERSION < 12030
typedef struct {
    unsigned char bytes[8];
} CUgraphEdgeData;
CUresult cuGraphGetEdges_v2(CUgraph graph, CUgraphNode *from, CUgraphNode *to,
                            CUgraphEdgeData *data, size_t *count);
CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode *after,
                                     const CUgraphEdgeData *data, size_t count,
                                     CUstreamCaptureMode mode);
__typeof__(cuStreamBeginCaptureToGraph) cuStreamBeginCaptureToGraph_ptsz;
#endif
#if CUDA_VERSION < 12040
typedef struct CUgreenCtx_st *CUgreenCtx;
CUresult cuGreenCtxDestroy(CUgreenCtx context);
#endif
#if CUDART_VERSION < 12050
typedef struct CUctxCreateParams_st CUctxCreateParams;
CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *parameters, unsigned flags,
                        CUdevice device);
cudaError_t cudaGetDriverEntryPointByVersion(const char *symbol, void **function, unsigned version,
                                             unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *status);
__typeof__(cudaGetDriverEntryPointByVersion) cudaGetDriverEntryPointByVersion_ptsz;
#endif

/* Or it may bring an older one, which has calls that these headers have dropped. */
#if CUDART_VERSION >= 13000
cudaError_t cudaThreadExit(void);
#endif
