/* Reading the function in which NVTX searches for a tool. */
#pragma once

#include "nvtx_clients.h"

/* True if the function that holds `in_search` shows that no tool is linked in. False if there is
 * one, or if its code is of an unknown form. */
bool nvtx_lacks_linked_tool(const struct nvtx_globals *globals, const struct object *object,
                            const void *in_search);
