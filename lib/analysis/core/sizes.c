#include "analysis/core/sizes.h"

#include <stdlib.h>

#include "base/sorting.h"

#define BLOCKS_BEFORE_TABLE 20000

static struct size_count *entry_for(struct size_counts *counts, uint64_t size)
{
    return size ? MAP_INSERT(struct size_count, &counts->by_size, size) : &counts->empty;
}

void sizes_add_to_map(struct size_counts *counts, uint64_t size, enum block_class class_id)
{
    entry_for(counts, size)->blocks[class_id]++;
    if (size < SIZE_TABLE_LIMIT && ++counts->blocks == BLOCKS_BEFORE_TABLE)
        counts->table = must_calloc(CLASS_COUNT, sizeof(*counts->table));
}

void sizes_clear(struct size_counts *counts)
{
    map_clear(&counts->by_size);
    free(counts->table);
    *counts = (struct size_counts){0};
}

static void merge_table(struct size_counts *counts)
{
    for (int class_id = 0; counts->table && class_id < CLASS_COUNT; class_id++) {
        for (size_t size = 0; size < SIZE_TABLE_LIMIT; size++) {
            if (counts->table[class_id][size])
                entry_for(counts, size)->blocks[class_id] += counts->table[class_id][size];
        }
    }
}

static int by_size(const void *left, const void *right)
{
    const struct size_count *a = left, *b = right;

    return compare_numbers(a->size, b->size);
}

static uint64_t blocks_on_curve(const struct size_count *entry, enum curve curve)
{
    const uint64_t *blocks = entry->blocks;

    if (curve == CURVE_ALL)
        return blocks[CLASS_TEMPORARY] + blocks[CLASS_PERSISTENT] + blocks[CLASS_UNDECIDED];
    return blocks[curve == CURVE_TEMPORARY ? CLASS_TEMPORARY : CLASS_PERSISTENT];
}

struct cdf sizes_curve(const struct size_count *sorted, size_t count, enum curve curve,
                       bool by_bytes)
{
    struct cdf_point *points = must_calloc(count, sizeof(*points));
    size_t point_count = 0;
    uint64_t total = 0;

    for (size_t i = 0; i < count; i++) {
        uint64_t weight = blocks_on_curve(&sorted[i], curve) * (by_bytes ? sorted[i].size : 1);
        total += weight;
        if (weight)
            points[point_count++] = (struct cdf_point){sorted[i].size, total};
    }
    struct cdf cdf = cdf_make(points, point_count);
    free(points);
    return cdf;
}

struct size_count *sizes_take(struct size_counts *counts, size_t *length)
{
    merge_table(counts);

    struct size_count *sorted = must_calloc(counts->by_size.count + 1, sizeof(*sorted));
    size_t count = 0;

    sorted[count++] = counts->empty;
    MAP_FOR_EACH(struct size_count, entry, &counts->by_size)
        sorted[count++] = *entry;
    sizes_clear(counts);
    qsort(sorted, count, sizeof(*sorted), by_size);
    *length = count;
    return sorted;
}

void sizes_finish(struct size_counts *counts, struct space_model *space)
{
    size_t count;
    struct size_count *sorted = sizes_take(counts, &count);

    for (size_t i = 0; i < count; i++) {
        for (int class_id = 0; class_id < CLASS_COUNT; class_id++) {
            space->classes[class_id].count += sorted[i].blocks[class_id];
            space->classes[class_id].bytes += sorted[i].blocks[class_id] * sorted[i].size;
        }
    }
    for (enum curve curve = 0; curve < CURVE_COUNT; curve++)
        space->curves[curve] = sizes_curve(sorted, count, curve, false);
    free(sorted);
}
