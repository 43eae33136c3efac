/* Where each version of CPython keeps what is read here, as byte offsets in its ordinary 64-bit
 * build. */
#pragma once

#include <stdint.h>
#include <string.h>

/* These offsets are the same in every supported version. */
enum {
    OBJECT_REFERENCES = 0,
    OBJECT_TYPE = 8,
    OBJECT_LENGTH = 16,
    CELL_VALUE = 16,
    BYTES_DATA = 32,
    STRING_STATE = 32,
    TYPE_BASIC_SIZE = 32,
    TYPE_DESTRUCTOR = 48,
    TYPE_BASE = 256,
};

/* Before 3.11, each frame is a Python object and has its own call of the evaluator. In 3.10 and
 * 3.11, each such call keeps a record on the native stack. From 3.12 it keeps a frame there that
 * runs no code. */
struct python_layout {
    uint16_t minor;
    struct {
        uint16_t frame, call, root_call;
    } thread;
    struct {
        uint16_t frame, previous;
    } call;
    struct {
        uint16_t previous, code, instruction, owner, is_entry, locals;
    } frame;
    struct {
        /* From 3.11 the bytecode follows the object, at `size`. */
        uint16_t size, file, name, first_line, lines, first_traceable;
    } code;
    struct {
        uint16_t ascii, compact;
    } string;
    uint16_t tuple_items;
};

/* NULL for an unknown version. */
const struct python_layout *python_layout_of(unsigned major, unsigned minor);

static inline const char *pointer_at(const char *object, unsigned offset)
{
    const char *value;

    memcpy(&value, object + offset, sizeof(value));
    return value;
}

static inline int32_t int_at(const char *object, unsigned offset)
{
    int32_t value;

    memcpy(&value, object + offset, sizeof(value));
    return value;
}

static inline size_t size_at(const char *object, unsigned offset)
{
    return (size_t)pointer_at(object, offset);
}
