/* The parts of a stack, as they pass from the hooks to the report. The values are part of the trace
 * format.
 *
 * A stack is a path in a tree of frames, and is known by the id of its innermost one. From the root
 * inwards it holds calls, then operators, then perhaps one FRAME_SAMPLED. Id 0 is the empty stack.
 */
#pragma once

#include <stdint.h>

enum frame_kind {
    /* `file` is the module's path, and `name` its identity: the build id in hexadecimal, or else
     * "SIZE:MTIME" in decimal bytes and seconds. `number` is the return address less one, as the
     * module's own headers count addresses. Code outside any module has neither text. */
    FRAME_NATIVE,
    FRAME_PYTHON,   /* `name` is the function's qualified name, and `number` the line or 0 */
    FRAME_OPERATOR, /* `name`; `number` holds enum operator_trait */
    FRAME_RANGE,    /* `name`; ranges form paths of their own */
    FRAME_SAMPLED,  /* one block was picked for each `number` bytes, on average */
    FRAME_CUT,      /* at the root: outer calls are missing */
    FRAME_KINDS,
};

enum operator_trait {
    OPERATOR_BACKWARD = 1,    /* it is a node of the backward pass */
    OPERATOR_NO_GRADIENT = 2, /* it was called with gradients turned off */
    OPERATOR_IN_UPDATE = 4,   /* it runs within an optimizer's step */
};

struct frame {
    uint64_t number;
    uint32_t name, file; /* ids of texts, or 0 */
    uint32_t kind;
};
