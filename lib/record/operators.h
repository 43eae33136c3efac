/* What a framework adds to a thread's stacks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "record/operator_code.h"

/* ---- For those who compose stacks. Call these while muted. */

/* Returns `calls`, which may be 0, with the frames of the operators under way in this thread.
 * `running` is the one that its native stack shows. */
uint32_t with_operators(uint32_t calls, struct running_operator running);

/* On a framework's worker thread, the calls of the thread that waits for the work, and else 0. The
 * worker's own calls go inside these. */
uint32_t borrowed_calls(void);

/* ---- For the frameworks' hooks. These take no lock and keep errno. */

/* Operators nest, and an inner one has the traits of those around it too. The name is copied.
 * `place` is on the stack, between the operator's callers and what it calls. */
void operator_begin(const char *name, size_t length, unsigned traits, const void *place);
void operator_end(void);
bool operator_is_under_way(void);

/* An operator that may be known only by its code begins, with this stack pointer. */
void operator_code_begins(const void *stack_pointer, bool has_gradient);

/* Until this is called again, the thread's operators have these traits as well. */
void operators_set_traits(unsigned traits);

/* This thread hands work to a framework's threads, and waits. Pass what the first returned to the
 * second. While several threads wait, nobody knows whose work a worker does, and it borrows none.
 */
uint64_t lend_calls(void);
void take_back_calls(uint64_t loan);

/* The same where the end of the wait cannot be seen: the latest thread to call it is the lender. */
void lend_calls_from_now_on(void);

/* Says that this thread is a worker, unless it lends its calls or is running Python. */
void borrow_calls(void);
