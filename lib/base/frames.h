/* The frames of a call stack, as they pass from the hooks to the report. The values are part of the
 * trace format.
 *
 * All the stacks of a process form a tree of frames. A stack is a path from the root, and its id is
 * that of its innermost frame. From the root inwards it has function calls, then framework
 * operators, and then at most one FRAME_SAMPLED. Id 0 is the empty stack. */
#pragma once

#include <stdint.h>

enum frame_kind {
    /* `file` is the path of the program or library, and `name` is its identity: the build id in
     * hexadecimal, or else "SIZE:MTIME" in decimal bytes and seconds. `number` is the return
     * address minus one, in the addresses that the file's own ELF headers use. Code outside any
     * file has neither string. */
    FRAME_NATIVE,
    FRAME_PYTHON,   /* `name` is the function's qualified name, and `number` the line or 0 */
    FRAME_OPERATOR, /* `name` is the operator's, and `number` has bits of enum operator_trait */
    FRAME_RANGE,    /* `name` is the range's; nested ranges form paths apart from the calls */
    FRAME_SAMPLED,  /* the stack is a sample, taken once in `number` bytes on average */
    FRAME_CUT,      /* appears at the root if the outer calls are missing */
    FRAME_KINDS,
};

enum operator_trait {
    OPERATOR_BACKWARD = 1,    /* it is a node of the backward pass */
    OPERATOR_NO_GRADIENT = 2, /* it was called with gradients turned off */
    OPERATOR_IN_UPDATE = 4,   /* it runs within an optimizer's step */
};

struct frame {
    uint64_t number;
    uint32_t name, file; /* ids of strings, or 0 */
    uint32_t kind;
};
