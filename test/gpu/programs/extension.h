/* A plugin that is linked with one runtime, as a Python extension is. */
#pragma once

#include "../standin/standin.h"

/* Makes one block that it keeps, one that it frees and one request that fails. Returns the last
 * error of its own runtime, which knows of that failure only if the calls went to it. */
cudaError_t extension_work(size_t size);

/* The same through dlsym(RTLD_DEFAULT), in the extension's scope. */
cudaError_t extension_work_by_default(size_t size);

/* A tail call: the return address that cudaMalloc sees is not in the extension. */
cudaError_t extension_forward(void **block, size_t size);
