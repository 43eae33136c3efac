/* Memory that a forked child must find zeroed. Linux does that for MADV_WIPEONFORK. Where the
 * kernel lacks it, as under gVisor, the child wipes the memory by hand. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Set once MADV_WIPEONFORK has failed. */
extern __attribute__((visibility("hidden"))) atomic_bool wipes_by_hand;

/* Registers a new mapping. `slot` points to it already, or will soon. It keeps errno. */
void wipe_in_children(void *_Atomic *slot, void *memory, size_t size);

/* Sets whether the kernel wipes the registered memory at the next fork. */
void set_kernel_wiping(bool wipes);

void wipe_now(void);

/* The rest is for when wipes_by_hand is set. */

enum memory_owner {
    OWNER_SELF,
    OWNER_PARENT,
    OWNER_UNKNOWN, /* a forked child cannot be told from a vfork child, which shares the memory */
};

/* Asks the kernel whether the memory still holds a parent's state. */
enum memory_owner owner_of_memory(void);
void take_ownership(void);

/* No fork takes less time than this. */
uint64_t quickest_fork_ns(void);

/* ---- Tables */

/* Tables that are mapped at their first use, so that they take no address space before then. */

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
