#include "base/map.h"

#include <stdlib.h>

#include "base/memory.h"

void map_clear(struct map *map)
{
    free(map->groups);
    free(map->entries);
    *map = (struct map){0};
}

void map_grow(struct map *map, size_t stride)
{
    struct map old = *map;

    map->group_count = old.group_count ? 2 * old.group_count : 1;
    map->groups = must_calloc(map->group_count, sizeof(struct map_group));
    if (posix_memalign((void **)&map->entries, CACHE_LINE,
                       map->group_count * MAP_GROUP_SLOTS * stride) != 0)
        out_of_memory();
    for (const uint64_t *entry = NULL; (entry = map_next(&old, entry, stride));)
        memcpy(map_take_slot(map, *entry, stride), entry, stride);
    map_clear(&old);
}

void *map_next(const struct map *map, const void *entry, size_t stride)
{
    size_t index = entry ? (size_t)((const char *)entry - map->entries) / stride + 1 : 0;
    unsigned first = index % MAP_GROUP_SLOTS;

    for (size_t group = index / MAP_GROUP_SLOTS; group < map->group_count; group++, first = 0) {
        unsigned used = map_match(&map->groups[group], 0) ^ ((1U << MAP_GROUP_SLOTS) - 1);

        if (used >> first)
            return map_entry(map, group, first + (unsigned)__builtin_ctz(used >> first), stride);
    }
    return NULL;
}
