#include "analysis/history/timeline.h"

#include <stdlib.h>

#define KEPT_PER_SLICE 3

static void add_changes(uint64_t *sum, const uint64_t *part)
{
    for (int class_id = 0; class_id < CLASS_COUNT; class_id++)
        sum[class_id] += part[class_id];
}

/* Moves those of levels `first` to `end - 1` that stay down to `kept`. Returns the new `kept`. */
static size_t thin_slice(struct recorded_level *levels, size_t first, size_t end, size_t kept)
{
    size_t highest = first, lowest = first;
    uint64_t handed_on[CLASS_COUNT] = {0};

    for (size_t i = first + 1; i < end; i++) {
        highest = levels[i].bytes > levels[highest].bytes ? i : highest;
        lowest = levels[i].bytes < levels[lowest].bytes ? i : lowest;
    }
    for (size_t i = first; i < end; i++) {
        add_changes(handed_on, levels[i].changes);
        if (i != highest && i != lowest && i != end - 1)
            continue;
        levels[kept] = levels[i];
        memcpy(levels[kept++].changes, handed_on, sizeof(handed_on));
        memset(handed_on, 0, sizeof(handed_on));
    }
    return kept;
}

/* The width only ever doubles, so each slice is a union of earlier ones. The first level stays. */
static void thin(struct recorder *recorder)
{
    struct recorded_level *levels = recorder->levels.items;
    size_t count = recorder->levels.count, kept = 1;
    uint64_t span_us = levels[count - 1].at.time_us - recorder->begin_us;

    recorder->slice_us += !recorder->slice_us;
    while (span_us / recorder->slice_us >= recorder->slices)
        recorder->slice_us *= 2;
    for (size_t first = 1, end; first < count; first = end) {
        uint64_t offset_us = levels[first].at.time_us - recorder->begin_us;
        uint64_t from_us = recorder->begin_us + offset_us - offset_us % recorder->slice_us;

        for (end = first + 1; end < count && levels[end].at.time_us - from_us < recorder->slice_us;)
            end++;
        kept = thin_slice(levels, first, end, kept);
    }
    recorder->levels.count = kept;
}

void recorder_add(struct recorder *recorder, struct instant at, uint64_t bytes)
{
    struct recorded_level level = {at, bytes, {0}};

    if (recorder->levels.count >= (KEPT_PER_SLICE + 1) * recorder->slices)
        thin(recorder);
    memcpy(level.changes, recorder->next_changes, sizeof(level.changes));
    memset(recorder->next_changes, 0, sizeof(level.changes));
    ARRAY_PUSH(recorder->levels, level);
}

static bool has_reached(const struct recorded_level *level, uint64_t block, uint64_t serial)
{
    return level->at.last_block >= block && level->at.serial >= serial;
}

/* The first level by which this block had been made and this event had happened, or the count.
 * It looks from the end, since most blocks are young. */
static size_t first_reaching(const struct recorder *recorder, uint64_t block, uint64_t serial)
{
    const struct recorded_level *levels = recorder->levels.items;
    size_t low = 0, high = recorder->levels.count;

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

void recorder_settle(struct recorder *recorder, const struct block *block,
                     enum block_class class_id, uint64_t freed_at)
{
    struct recorded_level *levels = recorder->levels.items;
    size_t first = first_reaching(recorder, block->id, 0);
    size_t end = first_reaching(recorder, 0, freed_at);

    if (first >= end)
        return;
    levels[first].changes[class_id] += block->size;
    (end < recorder->levels.count ? levels[end].changes : recorder->next_changes)[class_id] -=
        block->size;
}

void recorder_rest(struct recorder *recorder)
{
    if (!recorder->levels.count)
        return;
    if (recorder->slice_us || recorder->levels.count > KEPT_PER_SLICE * recorder->slices)
        thin(recorder);
    recorder->levels.capacity = recorder->levels.count;
    recorder->levels.items =
        must_realloc(recorder->levels.items, recorder->levels.count, sizeof(struct recorded_level));
}

struct timeline recorder_finish(struct recorder *recorder, uint64_t end_us)
{
    uint64_t split[CLASS_COUNT] = {0};

    recorder_rest(recorder);

    size_t count = recorder->levels.count;
    struct timeline timeline = {
        .levels = {count ? must_calloc(count, sizeof(struct level)) : NULL, count, count},
        .begin_us = recorder->begin_us,
        .end_us = end_us > recorder->begin_us ? end_us : recorder->begin_us,
        .slice_us = recorder->slice_us,
    };
    for (size_t i = 0; i < count; i++) {
        const struct recorded_level *recorded = &recorder->levels.items[i];
        struct level *level = &timeline.levels.items[i];

        add_changes(split, recorded->changes);
        *level = (struct level){recorded->at.time_us, recorded->bytes, {0}};
        memcpy(level->class_bytes, split, sizeof(split));
        timeline.end_us = level->time_us > timeline.end_us ? level->time_us : timeline.end_us;
    }
    recorder_clear(recorder);
    return timeline;
}

void recorder_clear(struct recorder *recorder)
{
    free(recorder->levels.items);
    *recorder = (struct recorder){0};
}
