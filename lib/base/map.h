/* A hash table of structs whose first member is a nonzero uint64_t key.
 *
 * Every event is looked up in one, so speed matters: a general library's separate node for each
 * entry would cost more than all the other work on the event. Entries are stored in the table
 * itself, and lookups are inlined with the entry's size as a constant. One byte of the key's hash
 * is compared with a group of 15 slots at once, so a lookup seldom mispredicts a branch or touches
 * a second entry.
 *
 * A zeroed struct is an empty map. An insertion may move entries. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/inline.h"

#define MAP_GROUP_SLOTS 15
#define MAP_GROUP_LOAD 11 /* the map grows when it has this many entries per group */

struct map_group {
    uint8_t tags[MAP_GROUP_SLOTS]; /* 0 for an empty slot */
    /* How many entries found this group full and went to a later one. Once it reaches 255, it stays
     * there. */
    uint8_t passed;
};

struct map {
    struct map_group *groups;
    char *entries;
    size_t count;
    size_t group_count; /* 0 or a power of two */
};

#define MAP_FIND(type, map, key) ((type *)map_find(map, key, sizeof(type)))

/* Finds or adds the entry with this key. A new entry is zeroed, apart from its key. */
#define MAP_INSERT(type, map, key) ((type *)map_insert(map, key, sizeof(type)))

#define MAP_REMOVE(map, entry) map_remove(map, entry, sizeof(*(entry)))

#define MAP_FOR_EACH(type, entry, map)                                                             \
    /* NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration */                                \
    for (type *entry = map_next(map, NULL, sizeof(type)); entry;                                   \
         (entry) = map_next(map, entry, sizeof(type)))

void map_clear(struct map *map);
void map_grow(struct map *map, size_t stride);
void *map_next(const struct map *map, const void *entry, size_t stride);

struct map_hash {
    size_t group;
    uint8_t tag;
};

/* The map's size is mixed into the hash. Otherwise, copying one map into another in slot order
 * would crowd a few groups and take quadratic time. */
static inline struct map_hash map_hash(const struct map *map, uint64_t key)
{
    __uint128_t product = (__uint128_t)(key + map->group_count) * UINT64_C(0x9E3779B97F4A7C15);
    uint64_t mixed = ((uint64_t)product ^ (uint64_t)(product >> 64)) * UINT64_C(0xD6E8FEB86659FD93);

    return (struct map_hash){mixed >> 24 & (map->group_count - 1), (uint8_t)(mixed >> 57 | 0x80)};
}

static inline size_t map_next_group(const struct map *map, size_t group)
{
    return (group + 1) & (map->group_count - 1);
}

/* Returns a mask with a bit for each slot that has this tag. */
static inline unsigned map_match(const struct map_group *group, uint8_t tag)
{
#ifdef __SSE2__
    __m128i equal =
        _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)group), _mm_set1_epi8((char)tag));
    return (unsigned)_mm_movemask_epi8(equal) & ((1U << MAP_GROUP_SLOTS) - 1);
#else
    unsigned matches = 0;

    for (unsigned slot = 0; slot < MAP_GROUP_SLOTS; slot++)
        matches |= (unsigned)(group->tags[slot] == tag) << slot;
    return matches;
#endif
}

static inline uint64_t *map_entry(const struct map *map, size_t group, unsigned slot, size_t stride)
{
    return (uint64_t *)(map->entries + (group * MAP_GROUP_SLOTS + slot) * stride);
}

static inline void *map_find(const struct map *map, uint64_t key, size_t stride)
{
    struct map_hash hash = map_hash(map, key);

    for (size_t left = map->group_count; left; left--) {
        const struct map_group *group = &map->groups[hash.group];

        for (unsigned slots = map_match(group, hash.tag); slots; slots &= slots - 1) {
            uint64_t *entry = map_entry(map, hash.group, (unsigned)__builtin_ctz(slots), stride);
            if (*entry == key)
                return entry;
        }
        if (!group->passed)
            break;
        hash.group = map_next_group(map, hash.group);
    }
    return NULL;
}

/* These prefetch what map_find() will read. Call the first for a batch of keys, and then the
 * second. The map must have had an entry. Both are always inlined, because gcc would remove a call
 * that has no visible effect. */
ALWAYS_INLINE void map_prefetch_group(const struct map *map, uint64_t key)
{
    __builtin_prefetch(&map->groups[map_hash(map, key).group]);
}

ALWAYS_INLINE void map_prefetch_entry(const struct map *map, uint64_t key, size_t stride)
{
    struct map_hash hash = map_hash(map, key);
    unsigned slots = map_match(&map->groups[hash.group], hash.tag);

    if (slots)
        __builtin_prefetch(map_entry(map, hash.group, (unsigned)__builtin_ctz(slots), stride));
}

/* Takes a slot for a new key. The map must have room, and must not contain the key. */
static inline uint64_t *map_take_slot(struct map *map, uint64_t key, size_t stride)
{
    for (struct map_hash hash = map_hash(map, key);; hash.group = map_next_group(map, hash.group)) {
        struct map_group *group = &map->groups[hash.group];
        unsigned empty = map_match(group, 0);

        if (empty) {
            unsigned slot = (unsigned)__builtin_ctz(empty);
            group->tags[slot] = hash.tag;
            return map_entry(map, hash.group, slot, stride);
        }
        group->passed += group->passed < UINT8_MAX;
    }
}

static inline void *map_insert(struct map *map, uint64_t key, size_t stride)
{
    uint64_t *entry = map_find(map, key, stride);

    if (entry)
        return entry;
    if (map->count >= map->group_count * MAP_GROUP_LOAD)
        map_grow(map, stride);
    entry = map_take_slot(map, key, stride);
    memset(entry, 0, stride);
    *entry = key;
    map->count++;
    return entry;
}

static inline void map_remove(struct map *map, const void *entry, size_t stride)
{
    size_t index = (size_t)((const char *)entry - map->entries) / stride;
    size_t group = index / MAP_GROUP_SLOTS;

    for (size_t at = map_hash(map, *(const uint64_t *)entry).group; at != group;
         at = map_next_group(map, at))
        map->groups[at].passed -= map->groups[at].passed < UINT8_MAX;
    map->groups[group].tags[index % MAP_GROUP_SLOTS] = 0;
    map->count--;
}
