#include "analysis/names.h"

#include <stdlib.h>

struct name_entry {
    uint64_t hash;
    uint32_t index;
};

/* FNV-1a, made odd because a map's keys are never 0. */
static uint64_t hash_of(const char *text)
{
    uint64_t hash = UINT64_C(0xCBF29CE484222325);

    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001B3);
    return hash | 1;
}

uint32_t names_index(struct names *names, const char *text)
{
    uint64_t hash = hash_of(text);
    const struct name_entry *known;

    for (; (known = MAP_FIND(struct name_entry, &names->by_hash, hash)); hash += 2) {
        if (strcmp(names->texts.items[known->index], text) == 0)
            return known->index;
    }
    uint32_t index = (uint32_t)names->texts.count;
    MAP_INSERT(struct name_entry, &names->by_hash, hash)->index = index;
    ARRAY_PUSH(names->texts, must_strdup(text));
    return index;
}

const char *names_copy(struct names *names, const char *text)
{
    uint32_t index = names_index(names, text);

    return names->texts.items[index];
}

void names_clear(struct names *names)
{
    for (size_t i = 0; i < names->texts.count; i++)
        free(names->texts.items[i]);
    free(names->texts.items);
    map_clear(&names->by_hash);
    *names = (struct names){0};
}
