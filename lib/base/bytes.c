#include "base/bytes.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

void buffer_grow(struct buffer *buffer, size_t room)
{
    buffer->capacity = 2 * buffer->capacity + room;
    buffer->bytes = must_realloc(buffer->bytes, buffer->capacity, 1);
}

void buffer_clear(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}

void put_bytes(struct buffer *buffer, const void *bytes, size_t size)
{
    if (!size)
        return;
    buffer_reserve(buffer, size);
    memcpy(buffer->bytes + buffer->size, bytes, size);
    buffer->size += size;
}

void put_sized(struct buffer *buffer, const void *bytes, size_t size)
{
    put_varint(buffer, size);
    put_bytes(buffer, bytes, size);
}

void put_text(struct buffer *buffer, const char *text)
{
    put_sized(buffer, text, strlen(text));
}

struct cursor cursor_over(const void *bytes, size_t size)
{
    const uint8_t *start = bytes;
    return size ? (struct cursor){.at = start, .end = start + size} : (struct cursor){0};
}

uint64_t cursor_fail(struct cursor *cursor)
{
    cursor->at = cursor->end;
    cursor->failed = true;
    return 0;
}

uint64_t get_long_varint(struct cursor *cursor)
{
    const uint8_t *at = cursor->at;
    uint64_t value = 0;

    for (unsigned shift = 0; shift < 64 && at != cursor->end; shift += 7) {
        value |= (uint64_t)(*at & 0x7F) << shift;
        if (*at++ < 0x80) {
            cursor->at = at;
            return value;
        }
    }
    return cursor_fail(cursor);
}

struct cursor get_sized(struct cursor *cursor)
{
    uint64_t size = get_varint(cursor);

    if (size > (uint64_t)(cursor->end - cursor->at))
        cursor_fail(cursor);
    if (cursor->failed)
        return (struct cursor){.failed = true};

    struct cursor part = cursor_over(cursor->at, size);
    cursor->at += size;
    return part;
}

char *get_text(struct cursor *cursor, size_t limit)
{
    struct cursor part = get_sized(cursor);
    size_t size = (size_t)(part.end - part.at);

    if (size > limit || (size && memchr(part.at, '\0', size)))
        size = cursor_fail(cursor);

    char *text = must_calloc(size + 1, 1);
    if (size)
        memcpy(text, part.at, size);
    return text;
}
