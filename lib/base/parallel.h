/* Runs numbered pieces of work on several threads. */
#pragma once

#include <stddef.h>

/* Calls `work` once for each index below `count`, and starts the calls in order. If `threads` is 0,
 * it uses one thread for each available processor, up to 8. The caller's thread is one of them, and
 * does all the work if no other thread can be started. */
void in_parallel(size_t count, size_t threads, void (*work)(void *context, size_t index),
                 void *context);
