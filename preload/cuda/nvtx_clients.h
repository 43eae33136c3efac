/* Recognises the copy of NVTX inside an object. That copy's symbols are hidden, so it is found by
 * its data. */
#pragma once

#include "../loader/objects.h"
#include "nvtx_calls.h"
#include "nvtx_clients.h"

#define NVTX_ENTRY_POINT "InitializeInjectionNvtx2"

/* Older headers, such as those of CUDA 12.1, never set NVTX_STARTED. */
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

/* Returns the globals that contain the table `callbacks`, and sets *object to their object. Returns
 * NULL for an unknown kind of NVTX. */
struct nvtx_globals *nvtx_globals_around(const void *callbacks, struct object *object);

/* Whether a slot of the table holds this function, or any function if that is 0. */
bool nvtx_has_call(const struct nvtx_globals *globals, uintptr_t function);

/* Call this from the getenv() hook. It returns whether the call comes from NVTX's search for a
 * tool, and not from the object's own code. */
bool nvtx_is_asking(const struct object *object);

/* Inspects the machine code of NVTX's search for a tool, which is the function that contains
 * `in_search`. Returns true if it shows that no tool is linked in. Returns false if there is one,
 * or if the code has an unknown form. */
bool nvtx_lacks_linked_tool(const struct nvtx_globals *globals, const struct object *object,
                            const void *in_search);
