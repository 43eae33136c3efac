/* Turns the columns that nearly every op reads into plain arrays. A whole column is several times
 * faster to decode than its numbers are one by one. */
#pragma once

#include "base/bytes.h"

#define UNPACK_SLACK 16 /* items that an array needs beyond one for each byte of its column */

/* A value of this or more stands for one that only take_unpacked() can give: a long one, a broken
 * one, or the column's end. */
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
    bool is_followed_by_error; /* what follows them is senseless, or is for more ops than there are
                                */
};

struct op_times unpack_times(struct cursor runs, struct cursor steps, uint64_t start_us,
                             size_t most, uint64_t *times);
