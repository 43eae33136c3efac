/* Runs numbered pieces of work on several threads. */
#pragma once

#include <stddef.h>

/* Calls `work` once for each index below `count`, and starts them in order. With 0 threads it takes
 * one for each processor that it may use, up to a limit. The caller's thread is one of them, and
 * does it all if no other can be started. */
void in_parallel(size_t count, size_t threads, void (*work)(void *context, size_t index),
                 void *context);
