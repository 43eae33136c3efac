/* Measures when the GPU reached the work that the host queued. Without MEMTRACE_GPU_TIME=1 these
 * functions do nothing. All keep errno and never wait for the GPU. The caller must hold no lock.
 * Steps and ranges are marked through ../gpu_boundary.h. */
#pragma once

#include "call.h"
#include "contexts.h"

bool gpu_events_are_on(void);

/* Call just before recording a stream-ordered allocation or free. */
void gpu_events_mark(const struct cuda_call *call, CUstream stream);

/* Records the marks that the GPU has reached. `sibling` is a CUDA function whose call has just
 * succeeded. */
void gpu_events_poll(const void *sibling);

/* Between these two calls, no thread uses any of our CUDA events. The calls nest, and may come from
 * different threads. */
void gpu_events_pause(void);
void gpu_events_resume(void);

/* Forgets the events of a context that has ended, or of all contexts if `ending` is NULL. Call it
 * during a pause. */
void gpu_events_end_with(const struct context_owner *ending);

/* Call before the stream is destroyed. */
void gpu_events_forget_stream(CUstream stream);
