/* A separate stack for memtrace's rare work that needs a lot of stack, because the program's may be
 * nearly full.
 *
 * No signal handler may run on it. A garbage collector's handler would scan the wrong stack, and
 * the kernel would reuse an alternate signal stack that is still in use. */
#pragma once

#include <stdint.h>

/* Blocks every signal while `work` runs, so `work` must not wait for long. */
void call_on_spare_stack(void (*work)(void *), void *argument);

/* For a caller that has already blocked all signals. `mask` is what sys_block_signals()
 * returned. */
void switch_to_spare_stack(void (*work)(void *), void *argument, uint64_t mask);
