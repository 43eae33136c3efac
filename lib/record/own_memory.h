/* Tables that are mapped at their first use, so that they take no address space before it. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

void *map_wiped_on_fork(void *_Atomic *slot, size_t size);

/* The zeroed memory that the slot names, or NULL if there is none to be had. A forked child finds
 * it empty. Takes no lock and keeps errno. */
static inline void *wiped_on_fork(void *_Atomic *slot, size_t size)
{
    void *memory = atomic_load_explicit(slot, memory_order_acquire);

    return memory ? memory : map_wiped_on_fork(slot, size);
}

/* The same, but a forked child gets a copy. */
void *kept_on_fork(void *_Atomic *slot, size_t size);
