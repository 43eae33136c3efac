#include "base/map.h"

#include <stdlib.h>

#include "base/memory.h"

void map_clear(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}

void map_grow(struct map *map, size_t stride)
{
    struct map old = *map;

    map->capacity = old.capacity ? 2 * old.capacity : 16;
    map->shift = 64 - (unsigned)__builtin_ctzll(map->capacity);
    map->entries = must_calloc(map->capacity, stride);
    for (size_t index = 0; index < old.capacity; index++) {
        const uint64_t *slot = map_slot(&old, index, stride);
        if (*slot)
            memcpy(map_probe(map, *slot, stride), slot, stride);
    }
    free(old.entries);
}

void *map_next(const struct map *map, const void *entry, size_t stride)
{
    size_t index = entry ? (size_t)((const char *)entry - map->entries) / stride + 1 : 0;

    for (; index < map->capacity; index++) {
        if (*map_slot(map, index, stride))
            return map_slot(map, index, stride);
    }
    return NULL;
}
