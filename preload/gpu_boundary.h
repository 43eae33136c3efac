#pragma once

#include <stdbool.h>

/* These are weak, because the library can be built without the CUDA hooks. */
__attribute__((weak, visibility("hidden"))) void gpu_events_mark_boundary(void);
__attribute__((weak, visibility("hidden"))) bool call_is_making_block(void);

/* Call before a step or a range begins or ends, so that it can get a time on the GPU's clock. */
static inline void mark_boundary(void)
{
    if (gpu_events_mark_boundary)
        gpu_events_mark_boundary();
}

/* Whether this thread is inside a CUDA call that allocates a block or maps one. */
static inline bool is_making_gpu_block(void)
{
    return call_is_making_block && call_is_making_block();
}
