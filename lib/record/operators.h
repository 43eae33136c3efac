/* What a framework adds to a thread's stacks. Call these while muted. */
#pragma once

#include <stdint.h>

/* Returns `calls`, which may be 0, with the frames of the operators under way in this thread. */
uint32_t with_operators(uint32_t calls);

/* On a framework's worker thread, the calls of the thread that waits for the work, and else 0. The
 * worker's own calls go inside these. */
uint32_t borrowed_calls(void);
