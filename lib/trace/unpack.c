#include "trace/unpack.h"

#include "base/amounts.h"

#define STRIDE 64 /* bytes that are searched for the ends of varints at once */
#define WORDS_AT_ONCE 4
#define TIMES_AT_ONCE 8

typedef uint32_t lanes __attribute__((vector_size(WORDS_AT_ONCE * sizeof(uint32_t))));

/* Returns a bit for each of the STRIDE bytes, which is set if that byte ends a varint. */
static uint64_t last_bytes(const uint8_t *bytes)
{
    uint64_t ends = 0;

#pragma GCC unroll 8
    for (size_t i = 0; i < STRIDE; i += sizeof(uint64_t)) {
        uint64_t word;

        memcpy(&word, bytes + i, sizeof(word));
        ends |= (~le64toh(word) & 0x8080808080808080) * 0x2040810204081 >> 56 << i;
    }
    return ends;
}

static bool has_long_varint(uint64_t ends)
{
    return ~(ends | ends >> 1 | ends >> 2 | ends >> 3) << 3;
}

/* Turns words that each begin with a whole varint into their values. */
static void decode_words(uint32_t *word, const uint32_t *end)
{
    for (lanes bytes; word < end; word += WORDS_AT_ONCE) {
        memcpy(&bytes, word, sizeof(bytes));

        lanes last_bits = ~bytes & 0x80808080;
        bytes &= last_bits ^ (last_bits - 1);
        bytes = (bytes & 0x7F007F) | (bytes >> 1 & 0x3F803F80);
        bytes = (bytes & 0x3FFF) | (bytes >> 2 & 0xFFFC000);
        memcpy(word, &bytes, sizeof(bytes));
    }
}

/* Takes the varints that end at these bytes, none of which is longer than a word. */
static uint32_t *unpack_short(struct cursor *column, uint64_t ends, uint32_t *values)
{
    const uint8_t *second = column->at + 1;
    ptrdiff_t latest_end = -1;
    uint32_t *value = values;

    for (; ends; ends &= ends - 1) {
        uint32_t word;

        memcpy(&word, second + latest_end, sizeof(word));
        *value++ = le32toh(word);
        latest_end = (unsigned)__builtin_ctzll(ends);
    }
    column->at = second + latest_end;
    decode_words(values, value);
    return value;
}

struct unpacked unpack_numbers(struct cursor column, uint32_t *values)
{
    struct unpacked numbers = {.next = values, .column = column};

    while (cursor_has_more(&column)) {
        bool has_stride = cursor_left(&column) >= STRIDE + sizeof(uint32_t);
        uint64_t ends = has_stride ? last_bytes(column.at) : 0;

        if (!has_long_varint(ends)) {
            values = unpack_short(&column, ends, values);
            continue;
        }
        for (const uint8_t *end = has_stride ? column.at + STRIDE : column.end; column.at < end;) {
            uint32_t place = STILL_PACKED + (uint32_t)(column.at - numbers.column.at);
            uint64_t value = get_varint(&column);

            *values++ = value < STILL_PACKED && !column.failed ? (uint32_t)value : place;
        }
    }
    *values = STILL_PACKED + (uint32_t)cursor_left(&numbers.column);
    numbers.end = values;
    return numbers;
}

struct op_times unpack_times(struct cursor runs, struct cursor steps, uint64_t start_us,
                             size_t most, uint64_t *times)
{
    uint64_t *next = times, time_us = start_us;

    while (cursor_has_more(&runs)) {
        uint64_t run = get_varint(&runs), count = least_of(run, most);

        time_us += get_at_most(&steps, INT64_MAX - time_us);
        if (!run || steps.failed)
            return (struct op_times){times, next, true};
        /* Runs are short and vary in length. Writing past their end saves an unpredictable
         * branch. */
        for (uint64_t *at = next; at < next + count; at += TIMES_AT_ONCE) {
#pragma GCC unroll 8
            for (size_t i = 0; i < TIMES_AT_ONCE; i++)
                at[i] = time_us;
        }
        next += count;
        if (run > most)
            return (struct op_times){times, next, true};
        most -= count;
    }
    return (struct op_times){times, next, false};
}
