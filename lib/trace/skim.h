/* What a reader that skims knows of a process's blocks. A small host block leaves only its size,
 * and that only while it is young. The others are kept among the live blocks. */
#pragma once

#include "trace/live.h"

#define YOUNG_BLOCKS 8192
#define KEPT_COUNTERS 2048

/* Both are indexed by the low bits of an id. */
struct skim {
    uint16_t young_sizes[YOUNG_BLOCKS]; /* 0 for a block that is kept */
    uint32_t kept[KEPT_COUNTERS];
};

/* `kept` may hold a checkpoint's blocks, of any size. The caller frees the result. */
struct skim *skim_begin(const struct live_blocks *kept);

void skim_make(struct skim *skim, struct live_blocks *kept, const struct block *block);

/* Returns what is known of the block that is so far behind the newest. */
struct block skim_free(struct skim *skim, struct live_blocks *kept, uint64_t newest,
                       uint64_t distance);

static inline void skim_note_size(struct skim *skim, uint64_t id, uint64_t size)
{
    skim->young_sizes[id % YOUNG_BLOCKS] = (uint16_t)size;
}

/* 0 if the block has left none. */
static inline uint16_t skim_size_of(const struct skim *skim, uint64_t newest, uint64_t distance)
{
    uint64_t is_young = distance < YOUNG_BLOCKS;

    return skim->young_sizes[(newest - distance) % YOUNG_BLOCKS] & -is_young;
}

/* False saves a search. Whether a block has left its size is erratic, so that takes no branch. */
static inline bool skim_may_keep(const struct skim *skim, uint64_t id, uint32_t size_left)
{
    return skim->kept[id % KEPT_COUNTERS] & -(uint32_t)!size_left;
}
