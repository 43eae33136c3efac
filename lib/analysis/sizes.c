#include "analysis/sizes.h"

#include <stdlib.h>

#include "base/sorting.h"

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
    struct size_count *sorted = must_calloc(counts->by_size.count + 1, sizeof(*sorted));
    size_t count = 0;

    sorted[count++] = counts->empty;
    MAP_FOR_EACH(struct size_count, entry, &counts->by_size)
        sorted[count++] = *entry;
    map_clear(&counts->by_size);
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
