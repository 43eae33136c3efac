/* The ways in which a program can get hold of an allocating and a freeing call. */
#pragma once

#include "check.h"

/* One of the two pairs is set. */
struct route {
    __typeof__(cuMemAlloc_v2) *driver_alloc;
    __typeof__(cuMemFree_v2) *driver_free;
    __typeof__(cudaMalloc) *runtime_alloc;
    __typeof__(cudaFree) *runtime_free;
};

/* Ends the program if there is no route of that name. */
struct route route_open(const char *name);

/* Both return CUDA's result. */
int route_alloc(const struct route *route, CUdeviceptr *address, size_t size);
int route_free(const struct route *route, CUdeviceptr address);
