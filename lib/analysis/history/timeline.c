#include "analysis/history/timeline.h"

#include <stdlib.h>

#define KEPT_PER_SLICE 3

static void add_changes(uint64_t *sum, const uint64_t *part)
{
    for (unsigned i = 0; i < SPLIT_PARTS; i++)
        sum[i] += part[i];
}

/* Of the points from `first` to `end - 1`, keeps the highest, the lowest and the last, and moves
 * them down to index `kept`. Returns the new value of `kept`. */
static size_t thin_slice(struct timeline_point *levels, size_t first, size_t end, size_t kept)
{
    size_t highest = first, lowest = first;
    uint64_t carried[SPLIT_PARTS] = {0};

    for (size_t i = first + 1; i < end; i++) {
        highest = levels[i].bytes > levels[highest].bytes ? i : highest;
        lowest = levels[i].bytes < levels[lowest].bytes ? i : lowest;
    }
    for (size_t i = first; i < end; i++) {
        add_changes(carried, levels[i].changes);
        if (i != highest && i != lowest && i != end - 1)
            continue;
        levels[kept] = levels[i];
        memcpy(levels[kept++].changes, carried, sizeof(carried));
        memset(carried, 0, sizeof(carried));
    }
    return kept;
}

/* Cuts time into slices and thins each. The width of a slice only ever doubles, so each slice is a
 * union of earlier ones and no extreme is lost. The first point always stays. */
static void thin(struct timeline_builder *builder)
{
    struct timeline_point *levels = builder->levels.items;
    size_t count = builder->levels.count, kept = 1;
    uint64_t span_us = levels[count - 1].at.time_us - builder->begin_us;

    builder->slice_us += !builder->slice_us;
    while (span_us / builder->slice_us >= builder->slices)
        builder->slice_us *= 2;
    for (size_t first = 1, end; first < count; first = end) {
        uint64_t offset_us = levels[first].at.time_us - builder->begin_us;
        uint64_t from_us = builder->begin_us + offset_us - offset_us % builder->slice_us;

        for (end = first + 1; end < count && levels[end].at.time_us - from_us < builder->slice_us;)
            end++;
        kept = thin_slice(levels, first, end, kept);
    }
    builder->levels.count = kept;
}

void timeline_add_level(struct timeline_builder *builder, struct event_position at, uint64_t bytes)
{
    struct timeline_point level = {at, bytes, {0}};

    if (builder->levels.count >= (KEPT_PER_SLICE + 1) * builder->slices)
        thin(builder);
    memcpy(level.changes, builder->next_changes, sizeof(level.changes));
    memset(builder->next_changes, 0, sizeof(level.changes));
    ARRAY_PUSH(builder->levels, level);
}

static bool has_reached(const struct timeline_point *level, uint64_t block, uint64_t serial)
{
    return level->at.last_block >= block && level->at.serial >= serial;
}

/* Returns the index of the first point by which this block had been allocated and this event had
 * happened, or the number of points if there is none. It searches from the end, because most blocks
 * are young. */
static size_t first_reaching(const struct timeline_builder *builder, uint64_t block,
                             uint64_t serial)
{
    const struct timeline_point *levels = builder->levels.items;
    size_t low = 0, high = builder->levels.count;

    for (size_t stride = 1; stride <= high; stride *= 2) {
        if (!has_reached(&levels[high - stride], block, serial)) {
            low = high - stride + 1;
            break;
        }
        high -= stride;
    }
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (has_reached(&levels[middle], block, serial))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

void timeline_add_block(struct timeline_builder *builder, const struct block *block, unsigned part,
                        uint64_t freed_at)
{
    struct timeline_point *levels = builder->levels.items;
    size_t first = first_reaching(builder, block->id, 0);
    size_t end = first_reaching(builder, 0, freed_at);

    if (first >= end)
        return;
    levels[first].changes[part] += block->size;
    (end < builder->levels.count ? levels[end].changes : builder->next_changes)[part] -=
        block->size;
}

void timeline_compact(struct timeline_builder *builder)
{
    if (!builder->levels.count)
        return;
    if (builder->slice_us || builder->levels.count > KEPT_PER_SLICE * builder->slices)
        thin(builder);
    builder->levels.capacity = builder->levels.count;
    builder->levels.items =
        must_realloc(builder->levels.items, builder->levels.count, sizeof(struct timeline_point));
}

struct timeline timeline_finish(struct timeline_builder *builder, uint64_t end_us)
{
    uint64_t split[SPLIT_PARTS] = {0};

    timeline_compact(builder);

    size_t count = builder->levels.count;
    struct timeline timeline = {
        .levels = {count ? must_calloc(count, sizeof(struct level)) : NULL, count, count},
        .begin_us = builder->begin_us,
        .end_us = end_us > builder->begin_us ? end_us : builder->begin_us,
        .slice_us = builder->slice_us,
    };
    for (size_t i = 0; i < count; i++) {
        const struct timeline_point *recorded = &builder->levels.items[i];
        struct level *level = &timeline.levels.items[i];

        add_changes(split, recorded->changes);
        *level = (struct level){.time_us = recorded->at.time_us, .bytes = recorded->bytes};
        memcpy(level->class_bytes, split, sizeof(level->class_bytes));
        memcpy(level->role_bytes, &split[ROLE_PART(0)], sizeof(level->role_bytes));
        timeline.end_us = level->time_us > timeline.end_us ? level->time_us : timeline.end_us;
    }
    timeline_discard(builder);
    return timeline;
}

void timeline_discard(struct timeline_builder *builder)
{
    free(builder->levels.items);
    *builder = (struct timeline_builder){0};
}
