/* Writing and reading varints and byte strings. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define MAX_VARINT_SIZE 10

/* A growing array of bytes. A zeroed struct is an empty one. */
struct buffer {
    uint8_t *bytes;
    size_t size, capacity;
};

/* Reads from a range of bytes. Reading past the end, or reading a value above its limit, sets
 * `failed`, and every later read returns zeros. So a decoder needs to check only once, at its
 * end. */
struct cursor {
    const uint8_t *at, *end;
    bool failed;
};

void buffer_grow(struct buffer *buffer, size_t room);
void buffer_clear(struct buffer *buffer);
void put_bytes(struct buffer *buffer, const void *bytes, size_t size);
void put_sized(struct buffer *buffer, const void *bytes, size_t size);
void put_text(struct buffer *buffer, const char *text);

struct cursor cursor_over(const void *bytes, size_t size);
uint64_t cursor_fail(struct cursor *cursor);
uint64_t get_long_varint(struct cursor *cursor);
struct cursor get_sized(struct cursor *cursor);

/* Returns a new string, even if the read fails. The caller frees it. */
char *get_text(struct cursor *cursor, size_t limit);

static inline void buffer_reserve(struct buffer *buffer, size_t room)
{
    if (__builtin_expect(buffer->capacity - buffer->size < room, 0))
        buffer_grow(buffer, room);
}

static inline void put_varint(struct buffer *buffer, uint64_t value)
{
    buffer_reserve(buffer, MAX_VARINT_SIZE);

    uint8_t *start = buffer->bytes, *at = start + buffer->size;
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    buffer->size = (size_t)(at - start);
}

/* Writes the same bytes as put_varint(), but without a branch on their number. It is faster for
 * values whose length the processor cannot predict. */
static inline void put_varint_branchless(struct buffer *buffer, uint64_t value)
{
    if (__builtin_expect(value >> 28 != 0, 0)) {
        put_varint(buffer, value);
        return;
    }
    buffer_reserve(buffer, sizeof(uint32_t));

    uint32_t halves = (uint32_t)((value & 0x3FFF) | (value << 2 & 0x3FFF0000));
    uint32_t spread = halves + (halves & 0x3F803F80);
    unsigned more = (31 - (unsigned)__builtin_clz(spread | 1)) / 8;
    uint32_t bytes = htole32(spread | 0x80808080 >> 8 >> (24 - 8 * more));
    uint8_t *at = buffer->bytes + buffer->size;

    buffer->size += more + 1;
    memcpy(at, &bytes, sizeof(bytes));
}

/* Writes the difference from `previous` in zigzag coding, so that a small change in either
 * direction is short. */
static inline void put_change(struct buffer *buffer, uint64_t value, uint64_t previous)
{
    uint64_t change = value - previous;
    put_varint_branchless(buffer, (change << 1) ^ (0 - (change >> 63)));
}

static inline bool cursor_has_more(const struct cursor *cursor)
{
    return cursor->at != cursor->end;
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

static inline uint64_t get_varint(struct cursor *cursor)
{
    if (cursor_has_more(cursor) && *cursor->at < 0x80)
        return *cursor->at++;
    return get_long_varint(cursor);
}

static inline uint64_t get_at_most(struct cursor *cursor, uint64_t limit)
{
    uint64_t value = get_varint(cursor);
    return value <= limit ? value : cursor_fail(cursor);
}

static inline uint32_t get_u32(struct cursor *cursor)
{
    return (uint32_t)get_at_most(cursor, UINT32_MAX);
}

static inline uint64_t get_change(struct cursor *cursor, uint64_t previous)
{
    uint64_t coded = get_varint(cursor);
    return previous + ((coded >> 1) ^ (0 - (coded & 1)));
}
