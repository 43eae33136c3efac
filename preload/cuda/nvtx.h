/* NVTX's side of the loader's hooks. A build without NVTX's headers has no definition of these. */
#pragma once

#include "../next.h"

#define NVTX_OPTIONAL __attribute__((weak, visibility("hidden")))

NVTX_OPTIONAL void nvtx_prepare_getenv(void);

/* The function that is to answer in the loader's place, or NULL. */
NVTX_OPTIONAL dlopen_function *nvtx_route_dlopen(const char *path);
NVTX_OPTIONAL dlsym_function *nvtx_route_dlsym(void *handle, const char *name);
