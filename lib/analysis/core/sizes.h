/* Counts blocks by size and lifetime class, and makes the size distributions from those counts. */
#pragma once

#include "model/model.h"

struct size_count {
    uint64_t size;
    uint64_t blocks[CLASS_COUNT];
};

#define SIZE_TABLE_LIMIT 4096

/* All zeros is an empty one. */
struct size_counts {
    struct map by_size;
    struct size_count empty; /* for size 0, which cannot be a key of the map */
    /* Counts small sizes faster than the map does. It is NULL until there have been enough small
     * blocks to be worth its memory. */
    uint64_t (*table)[SIZE_TABLE_LIMIT];
    size_t blocks;
};

void sizes_add_to_map(struct size_counts *counts, uint64_t size, enum block_class class_id);

static inline void sizes_add(struct size_counts *counts, uint64_t size, enum block_class class_id)
{
    if (size < SIZE_TABLE_LIMIT && counts->table)
        counts->table[class_id][size]++;
    else
        sizes_add_to_map(counts, size, class_id);
}

void sizes_clear(struct size_counts *counts);

/* Empties the counts, and returns them as an array sorted by size. The caller frees the array. */
struct size_count *sizes_take(struct size_counts *counts, size_t *length);

/* Returns a cumulative distribution of blocks or, with `by_bytes`, of their bytes. */
struct cdf sizes_curve(const struct size_count *sorted, size_t count, enum curve curve,
                       bool by_bytes);

/* Sets the space's classes and curves, and frees the counts. */
void sizes_finish(struct size_counts *counts, struct space_model *space);
