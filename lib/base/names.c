#include "base/names.h"

#include <stdlib.h>

struct name_entry {
    uint64_t hash;
    uint32_t index;
};

uint64_t hash_bytes(const void *bytes, size_t size)
{
    uint64_t hash = UINT64_C(0xCBF29CE484222325);

    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001B3);
    return hash | 1;
}

/* Returns the string's index. If the table lacks it, returns NO_NAME and sets the key to insert it
 * under. */
static uint32_t look_up(const struct names *names, const char *text, uint64_t *key)
{
    const struct name_entry *known;

    for (*key = hash_bytes(text, strlen(text));
         (known = MAP_FIND(struct name_entry, &names->by_hash, *key)); *key += 2) {
        if (strcmp(names->texts.items[known->index], text) == 0)
            return known->index;
    }
    return NO_NAME;
}

uint32_t names_find(const struct names *names, const char *text)
{
    uint64_t key;

    return look_up(names, text, &key);
}

uint32_t names_index(struct names *names, const char *text)
{
    uint64_t key;
    uint32_t index = look_up(names, text, &key);

    if (index == NO_NAME) {
        index = (uint32_t)names->texts.count;
        MAP_INSERT(struct name_entry, &names->by_hash, key)->index = index;
        ARRAY_PUSH(names->texts, must_strdup(text));
    }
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
