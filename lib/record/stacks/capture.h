/* The calling thread's stack, as an id in record/stacks/table.h.
 *
 * Call these while muted, and never between reserve() and publish(). They keep errno, and return 0
 * with MEMTRACE_STACKS=none, while nothing is recorded, and where there is no room. */
#pragma once

#include <stdint.h>

/* The thread's native and Python frames, inside any stack that it has borrowed
 * (record/operators.h). */
uint32_t stack_of_calls(void);

/* Like stack_of_calls(), with the running operators added. */
uint32_t current_stack(void);

/* What the thread's last stack cost, counted in native frames. */
uint32_t last_stack_cost(void);
