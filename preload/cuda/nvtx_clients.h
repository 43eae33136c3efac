/* Recognising the copy of NVTX inside an object. Its symbols are hidden. */
#pragma once

#include "../loader/objects.h"
#include "nvtx_calls.h"

#define NVTX_ENTRY_POINT "InitializeInjectionNvtx2"

/* Older headers, such as those of CUDA 12.1, go from the first to the last. */
enum nvtx_progress {
    NVTX_FRESH,
    NVTX_STARTED,
    NVTX_COMPLETE,
};

/* The start of nvtxGlobals_v3. */
struct nvtx_globals {
    _Atomic unsigned progress;
    NvtxExportTableCallbacks callbacks;
    NvtxExportTableVersionInfo version;
};

/* The globals that hold this table, and their object. NULL for another kind of NVTX. */
struct nvtx_globals *nvtx_globals_around(const void *callbacks, struct object *object);

/* Whether a slot of the table holds this function, or any function if that is 0. */
bool nvtx_has_call(const struct nvtx_globals *globals, uintptr_t function);

/* Whether this getenv() of the object is NVTX's search for a tool, and not the program's. */
bool nvtx_is_asking(const struct object *object);
