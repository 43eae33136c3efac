/* Decodes the columns that nearly every op reads into arrays. Decoding a whole column at once is
 * several times faster than decoding its numbers one by one. */
#pragma once

#include "base/bytes.h"

#define UNPACK_SLACK 16 /* items that an array needs beyond one for each byte of its column */

/* An entry of STILL_PACKED or more has not been decoded, and holds its offset in the column. It
 * stands for a long number, a broken one or the column's end, and only take_unpacked() can read
 * it. */
#define STILL_PACKED (UINT32_C(1) << 31)

struct unpacked {
    const uint32_t *next, *end;
    struct cursor column; /* all of it */
};

/* The column is smaller than STILL_PACKED. */
struct unpacked unpack_numbers(struct cursor column, uint32_t *values);

/* Returns false if the column has run out or is broken. */
static inline bool take_unpacked(struct unpacked *numbers, uint64_t *value)
{
    struct cursor rest = numbers->column;

    *value = *numbers->next;
    if (*value >= STILL_PACKED) {
        if (!cursor_has_more(&rest))
            return false;
        rest.at += *value - STILL_PACKED;
        *value = get_varint(&rest);
    }
    numbers->next += !rest.failed;
    return !rest.failed;
}

/* The time of each op. */
struct op_times {
    const uint64_t *next, *end;
    /* The rest of the time columns is invalid, or has more ops than exist. */
    bool is_followed_by_error;
};

struct op_times unpack_times(struct cursor runs, struct cursor steps, uint64_t start_us,
                             size_t most, uint64_t *times);
