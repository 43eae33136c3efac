/* Counts blocks by size and class, and makes the curves from that. */
#pragma once

#include "analysis/model.h"

struct size_count {
    uint64_t size;
    uint64_t blocks[CLASS_COUNT];
};

/* All zeros is an empty one. */
struct size_counts {
    struct map by_size;
    struct size_count empty; /* a map's keys are never 0 */
};

static inline void sizes_add(struct size_counts *counts, uint64_t size, enum block_class class_id)
{
    struct size_count *entry =
        size ? MAP_INSERT(struct size_count, &counts->by_size, size) : &counts->empty;

    entry->blocks[class_id]++;
}

/* Frees the counts, and returns them smallest first. The caller frees that. */
struct size_count *sizes_take(struct size_counts *counts, size_t *length);

/* With `by_bytes`, each block weighs its size. */
struct cdf sizes_curve(const struct size_count *sorted, size_t count, enum curve curve,
                       bool by_bytes);

/* Sets the space's classes and curves, and frees the counts. */
void sizes_finish(struct size_counts *counts, struct space_model *space);
