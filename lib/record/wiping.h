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

enum owner {
    OWNER_SELF,
    OWNER_PARENT,
    OWNER_UNKNOWN, /* a forked child cannot be told from a vfork child, which shares the memory */
};

/* Asks the kernel whether the memory still holds a parent's state. */
enum owner owner_of_memory(void);
void take_ownership(void);

/* No fork takes less time than this. */
uint64_t quickest_fork_ns(void);
