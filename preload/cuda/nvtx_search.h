#pragma once

#include "nvtx_clients.h"

/* Inspects the machine code of NVTX's search for a tool, which is the function that contains
 * `in_search`. Returns true if it shows that no tool is linked in. Returns false if there is one,
 * or if the code has an unknown form. */
bool nvtx_lacks_linked_tool(const struct nvtx_globals *globals, const struct object *object,
                            const void *in_search);
