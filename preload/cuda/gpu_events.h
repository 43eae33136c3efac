/* When the GPU reached what the host asked for. Without MEMTRACE_GPU_TIME=1 these do nothing. All
 * keep errno and never wait for the GPU. No lock may be held. Steps and ranges come in through
 * ../gpu_boundary.h. */
#pragma once

#include "call.h"
#include "contexts.h"

bool gpu_events_are_on(void);

/* Call just before recording a stream-ordered allocation or free. */
void gpu_events_mark(const struct call *call, CUstream stream);

/* Records what the GPU has reached. `sibling` is a call that has just succeeded. */
void gpu_events_poll(const void *sibling);

/* Between these, no thread touches an event. They nest, and may come from different threads. */
void gpu_events_pause(void);
void gpu_events_resume(void);

/* During a pause. NULL stands for any context. */
void gpu_events_end_with(const struct owner *ending);

/* Call before the stream is destroyed. */
void gpu_events_forget_stream(CUstream stream);
