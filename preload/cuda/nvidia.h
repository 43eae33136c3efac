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
#if CUDART_VERSION < 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char *symbol, void **function, unsigned version,
                                             unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *status);
__typeof__(cudaGetDriverEntryPointByVersion) cudaGetDriverEntryPointByVersion_ptsz;
#endif
