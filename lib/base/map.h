/* A hash table of structs whose first member is a nonzero uint64_t key.
 *
 * Every event passes through one, so entries lie inline and lookups are inlined with the entry's
 * size as a constant: a general library's node per entry would cost more than the rest of the
 * event. All zeros is an empty map. Any insertion or removal moves entries. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct map {
    char *entries;
    size_t count;
    size_t capacity; /* 0 or a power of two */
    unsigned shift;
};

#define MAP_FIND(type, map, key) ((type *)map_find(map, key, sizeof(type)))

/* The entry with this key; a new one is zero but for its key. */
#define MAP_INSERT(type, map, key) ((type *)map_insert(map, key, sizeof(type)))

#define MAP_REMOVE(map, entry) map_remove(map, entry, sizeof(*(entry)))

#define MAP_FOR_EACH(type, entry, map)                                                             \
    /* NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration */                                \
    for (type *entry = map_next(map, NULL, sizeof(type)); entry;                                   \
         (entry) = map_next(map, entry, sizeof(type)))

void map_clear(struct map *map);
void map_grow(struct map *map, size_t stride);
void *map_next(const struct map *map, const void *entry, size_t stride);

static inline uint64_t *map_slot(const struct map *map, size_t index, size_t stride)
{
    return (uint64_t *)(map->entries + index * stride);
}

/* The capacity salts the hash: copying one map into another in slot order would otherwise fill a
 * single run, in quadratic time. */
static inline size_t map_home(const struct map *map, uint64_t key)
{
    uint64_t mixed = (key + map->capacity) * UINT64_C(0x9E3779B97F4A7C15);
    return ((mixed ^ (mixed >> 32)) * UINT64_C(0xD6E8FEB86659FD93)) >> map->shift;
}

/* The slot that holds the key, or the empty one where it belongs. */
static inline uint64_t *map_probe(const struct map *map, uint64_t key, size_t stride)
{
    for (size_t index = map_home(map, key);; index = (index + 1) & (map->capacity - 1)) {
        uint64_t *slot = map_slot(map, index, stride);
        if (*slot == key || *slot == 0)
            return slot;
    }
}

static inline void *map_find(const struct map *map, uint64_t key, size_t stride)
{
    if (!map->count)
        return NULL;
    uint64_t *slot = map_probe(map, key, stride);
    return *slot ? slot : NULL;
}

static inline void *map_insert(struct map *map, uint64_t key, size_t stride)
{
    /* Small maps stay sparse, since each collision is a mispredicted branch; large ones save
     * memory. */
    size_t most = map->capacity <= (1 << 13) ? map->capacity / 8 : map->capacity / 8 * 5;

    if (map->count >= most)
        map_grow(map, stride);
    uint64_t *slot = map_probe(map, key, stride);
    if (!*slot) {
        memset(slot, 0, stride);
        *slot = key;
        map->count++;
    }
    return slot;
}

/* Shifts the rest of the run back, so that no tombstone is left. */
static inline void map_remove(struct map *map, void *entry, size_t stride)
{
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)((char *)entry - map->entries) / stride;

    for (size_t index = (hole + 1) & mask;; index = (index + 1) & mask) {
        uint64_t *slot = map_slot(map, index, stride);
        if (!*slot)
            break;
        if (((index - map_home(map, *slot)) & mask) >= ((index - hole) & mask)) {
            memcpy(map_slot(map, hole, stride), slot, stride);
            hole = index;
        }
    }
    *map_slot(map, hole, stride) = 0;
    map->count--;
}
