/* A stack for memtrace's rare and deep work, since the program's may be nearly full.
 *
 * No handler may run on it: a garbage collector would scan from there, and the kernel would reuse a
 * signal stack that is still in use. */
#pragma once

#include <stdint.h>

/* Blocks every signal meanwhile, so the work must not wait for long. */
void call_on_spare_stack(void (*work)(void *), void *argument);

/* For a caller that has blocked them, with what sys_block_signals() returned. */
void switch_to_spare_stack(void (*work)(void *), void *argument, uint64_t mask);
