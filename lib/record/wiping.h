/* Memory that a forked child must find empty. Linux wipes it. Where the kernel cannot, as under
 * gVisor, the child does that by hand. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Set once the kernel has refused to wipe. */
extern __attribute__((visibility("hidden"))) atomic_bool wipes_by_hand;

/* For a new mapping, which the slot names now or soon. It keeps errno. */
void wipe_in_children(void *_Atomic *slot, void *memory, size_t size);

/* Whether the kernel is to wipe at the next fork. */
void set_kernel_wiping(bool wipes);

void wipe_now(void);

/* The rest is for when wipes_by_hand is set. */

enum owner {
    OWNER_SELF,
    OWNER_PARENT,
    OWNER_UNKNOWN, /* a forked child cannot be told from a vfork child, which shares the memory */
};

/* Whose contents the memory holds. It asks the kernel. */
enum owner owner_of_memory(void);
void take_ownership(void);

/* No fork takes less time than this. */
uint64_t quickest_fork_ns(void);
