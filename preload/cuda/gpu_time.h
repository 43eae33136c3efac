/* When the GPU reached what the host asked for, with MEMTRACE_GPU_TIME=1. Without it, and in a
 * thread that is not being recorded, these do nothing. All keep errno and never wait for the GPU.
 */
#pragma once

/* Call just before recording the begin or end of a step or range. */
void gpu_time_mark_boundary(void);
