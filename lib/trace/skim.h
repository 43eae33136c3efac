/* What a skimming reader keeps of a process's blocks. Of a small host block it keeps only the size,
 * and only until YOUNG_BLOCKS more have been allocated. All other blocks are kept whole, among the
 * live blocks. */
#pragma once

#include "trace/live.h"

#define YOUNG_BLOCKS 8192
#define KEPT_COUNTERS 2048

/* Both are indexed by the low bits of an id. */
struct skim {
    uint16_t young_sizes[YOUNG_BLOCKS]; /* 0 for a block that is kept whole */
    uint32_t kept[KEPT_COUNTERS];
};

/* `kept` may hold a checkpoint's blocks, of any size. The caller frees the result. */
struct skim *skim_begin(const struct live_blocks *kept);

void skim_make(struct skim *skim, struct live_blocks *kept, const struct block *block);

/* Returns what is known of the block whose id is `distance` below the newest. */
struct block skim_free(struct skim *skim, struct live_blocks *kept, uint64_t newest,
                       uint64_t distance);

static inline void skim_note_size(struct skim *skim, uint64_t id, uint64_t size)
{
    skim->young_sizes[id % YOUNG_BLOCKS] = (uint16_t)size;
}

/* Returns 0 if the block is too old, or is kept whole. */
static inline uint16_t skim_size_of(const struct skim *skim, uint64_t newest, uint64_t distance)
{
    uint64_t is_young = distance < YOUNG_BLOCKS;

    return skim->young_sizes[(newest - distance) % YOUNG_BLOCKS] & -is_young;
}

/* If this is false, the block is surely not kept whole, which saves a lookup. It has no branch,
 * because whether a block's size is known is unpredictable. */
static inline bool skim_may_keep(const struct skim *skim, uint64_t id, uint32_t size_left)
{
    return skim->kept[id % KEPT_COUNTERS] & -(uint32_t)!size_left;
}
