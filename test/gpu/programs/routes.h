/* The ways in which a program can get hold of an allocating and a freeing call. */
#pragma once

#include <stdbool.h>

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

bool route_is_runtime(const char *route);

/* Any other call by a route. `linked` is the function that the program was linked with, which also
 * serves where the route cannot give it: a driver's call by a runtime's route, or an ABI other than
 * the newest from a resolver that takes no version. `version` is one at which the resolver gives
 * that symbol, or 0 for a call that has had one ABI since CUDA 12. */
void *route_function(const char *route, const char *symbol, int version, void *linked);
