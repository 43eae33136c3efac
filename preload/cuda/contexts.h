/* Which blocks end with which context. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "nvidia.h"

struct owner {
    CUcontext context;
    int device;
    bool is_primary;
};

/* The calling thread's context, which is on `device`, or on 0 if that is -1, like its blocks. No
 * lock may be held. */
struct owner current_owner(const void *sibling, int device);

/* A primary context is ended by its device's number, and then `ending` has no handle. */
static inline bool ends_with(struct owner owner, struct owner ending)
{
    return ending.is_primary ? owner.is_primary && owner.device == ending.device
                             : owner.context == ending.context;
}

void context_adopt(struct owner owner, uint64_t key);

/* A block that took the key after the intent is another thread's, and is left alone. */
void context_disown(uint64_t key, uint64_t intent);
