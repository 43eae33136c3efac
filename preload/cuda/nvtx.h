/* The functions through which the loader's hooks serve NVTX. They are weak, because a build without
 * NVTX's headers does not define them. */
#pragma once

#include "../next.h"

#define NVTX_OPTIONAL __attribute__((weak, visibility("hidden")))

NVTX_OPTIONAL void nvtx_prepare_getenv(void);

/* These return a function to call instead of the loader's, or NULL. */
NVTX_OPTIONAL dlopen_function *nvtx_route_dlopen(const char *path);
NVTX_OPTIONAL dlsym_function *nvtx_route_dlsym(void *handle, const char *name);
