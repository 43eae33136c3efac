#pragma once

/* The library can be built without the CUDA hooks. */
__attribute__((weak, visibility("hidden"))) void gpu_events_mark_boundary(void);

/* Call before a step or a range begins or ends, so that it can get a time on the GPU's clock. */
static inline void mark_boundary(void)
{
    if (gpu_events_mark_boundary)
        gpu_events_mark_boundary();
}
