/* Tables that are mapped at their first use, so that they take no address space before then. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

void *map_wiped_on_fork(void *_Atomic *slot, size_t size);

/* Returns the memory that `slot` points to, after mapping it zeroed if this is the first call.
 * Returns NULL if it cannot be mapped. A forked child finds it zeroed again. This takes no lock and
 * keeps errno. */
static inline void *wiped_on_fork(void *_Atomic *slot, size_t size)
{
    void *memory = atomic_load_explicit(slot, memory_order_acquire);

    return memory ? memory : map_wiped_on_fork(slot, size);
}

/* Like wiped_on_fork(), but a forked child gets a copy. */
void *kept_on_fork(void *_Atomic *slot, size_t size);
