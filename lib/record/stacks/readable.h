/* Which memory a walk may read. Unwind tables can be wrong, and a fiber's stack ends with no sign.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* No system's pages are smaller. */
#define SMALLEST_PAGE 4096

struct span {
    uintptr_t start, size;
};

static inline bool span_holds(struct span span, uintptr_t address)
{
    return address - span.start < span.size;
}

/* These ask the kernel, and keep errno. Both are false if a seccomp filter forbids the question. */
bool is_readable(const void *start, size_t size);
bool is_unmapped(const void *address);

/* The part of the stack that this thread was born with which it is known to have used. It takes in
 * `pointer` if that lies on this stack, and stays readable for as long as the thread lives. */
struct span own_stack(uintptr_t pointer);
