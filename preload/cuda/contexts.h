/* Tracks which context owns each block, because ending a context frees its blocks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "nvidia.h"

struct context_owner {
    CUcontext context;
    int device;
    bool is_primary;
};

/* Returns the calling thread's context. `device` is its device, where -1 means device 0, as it does
 * for blocks. The caller must hold no lock. */
struct context_owner current_owner(const void *sibling, int device);

/* Whether ending the context `ending` ends `owner`. A primary context is ended by device number, so
 * `ending` then has no handle. */
static inline bool ends_with(struct context_owner owner, struct context_owner ending)
{
    return ending.is_primary ? owner.is_primary && owner.device == ending.device
                             : owner.context == ending.context;
}

void context_adopt(struct context_owner owner, uint64_t key);

/* Forgets a freed block. If the key was reused after `intent`, the block is another thread's and is
 * kept. */
void context_disown(uint64_t key, uint64_t intent);
