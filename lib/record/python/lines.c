#include "record/python/lines.h"

#include "record/python/interpreter.h"

struct line_table {
    const uint8_t *at, *end;
    int32_t first_line;
};

/* The table holds pairs of a bytecode length and the change of line that applies after it. */
static int32_t line_in_3_9(struct line_table table, int32_t position)
{
    int32_t line = table.first_line;

    for (; table.end - table.at >= 2 && (position -= table.at[0]) >= 0; table.at += 2)
        line += (int8_t)table.at[1];
    return line;
}

/* The table holds pairs of a bytecode length and the change of line that applies before it. */
static int32_t line_in_3_10(struct line_table table, int32_t position)
{
    for (int32_t line = table.first_line; table.end - table.at >= 2; table.at += 2) {
        bool has_line = (int8_t)table.at[1] != INT8_MIN;

        line += has_line ? (int8_t)table.at[1] : 0;
        if ((position -= table.at[0]) < 0)
            return has_line ? line : 0;
    }
    return 0;
}

/* From 3.11 an entry starts at a byte with its top bit set, which holds its kind and length. */
enum {
    ENTRY_START = 0x80,
    KIND_SAME_LINE = 10, /* the next two kinds advance by one and by two lines */
    KIND_NO_COLUMNS = 13,
    KIND_LONG = 14,
    KIND_NO_LINE = 15,
};

static int32_t signed_varint(const uint8_t *at, const uint8_t *end)
{
    uint32_t value = 0;

    for (unsigned shift = 0; at < end && shift < 32; shift += 6) {
        value |= (uint32_t)(*at & 0x3F) << shift;
        if (!(*at++ & 0x40))
            break;
    }
    return value & 1 ? -(int32_t)(value >> 1) : (int32_t)(value >> 1);
}

static int32_t line_from_3_11(struct line_table table, int32_t position)
{
    for (int32_t line = table.first_line; table.at < table.end; table.at++) {
        if (!(*table.at & ENTRY_START))
            continue;

        int kind = *table.at >> 3 & 15;
        if (kind == KIND_NO_COLUMNS || kind == KIND_LONG)
            line += signed_varint(table.at + 1, table.end);
        else if (kind > KIND_SAME_LINE && kind < KIND_NO_COLUMNS)
            line += kind - KIND_SAME_LINE;
        if ((position -= 2 * ((*table.at & 7) + 1)) < 0)
            return kind == KIND_NO_LINE ? 0 : line;
    }
    return 0;
}

uint32_t python_line_at(const char *code, int32_t position)
{
    const struct python_layout *layout = &python.layout;
    const char *bytes = pointer_at(code, layout->code.lines);
    const uint8_t *start = (const uint8_t *)bytes + BYTES_DATA;
    struct line_table table = {start, start + size_at(bytes, OBJECT_LENGTH),
                               int_at(code, layout->code.first_line)};
    int32_t line = position < 0          ? table.first_line
                   : layout->minor == 9  ? line_in_3_9(table, position)
                   : layout->minor == 10 ? line_in_3_10(table, position)
                                         : line_from_3_11(table, position);

    return line > 0 ? (uint32_t)line : 0;
}
