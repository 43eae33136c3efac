/* Finds out which memory a stack walk may read. Unwind tables can be wrong, and nothing marks the
 * end of a fiber's stack. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* No system's pages are smaller. */
#define SMALLEST_PAGE 4096

struct address_span {
    uintptr_t start, size;
};

static inline bool span_holds(struct address_span span, uintptr_t address)
{
    return address - span.start < span.size;
}

/* These ask the kernel, and keep errno. Both return false if a seccomp filter forbids the call. */
bool is_readable(const void *start, size_t size);
bool is_unmapped(const void *address);

/* Returns the part of this thread's original stack that it is known to have used. That part is
 * first extended to `pointer`, if `pointer` lies on this stack. It stays readable for as long as
 * the thread lives. */
struct address_span own_stack(uintptr_t pointer);
