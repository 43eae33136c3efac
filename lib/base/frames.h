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
    /* A label says what a tensor is. It is a path of its own, with at most one frame of each of the
     * next four kinds, in this order from the root. */
    FRAME_PHASE,  /* `number` is an enum phase_fact */
    FRAME_MODULE, /* `number` is the module's serial, from 1 in each process */
    FRAME_SHAPE,  /* `name` is "8,1024,50257", or "" for a scalar; `file` is the dtype */
    FRAME_ROLE,   /* `number` is an enum role_fact */
    /* Describes the FRAME_MODULE at the root that is its parent. `name` is the module's path,
     * `file` its class, and `number` the serial of its outermost module. The latest one counts. */
    FRAME_MODULE_NAME,
    FRAME_KINDS,
};

/* What the framework was doing when it allocated a tensor. */
enum phase_fact {
    PHASE_FACT_NONE,
    PHASE_FACT_FORWARD, /* with gradients */
    PHASE_FACT_BACKWARD,
    PHASE_FACT_OPTIMIZER,
    PHASE_FACT_INFERENCE,     /* a module's forward without gradients, in eval mode or not */
    PHASE_FACT_GENERATION,    /* within generate() */
    PHASE_FACT_RECOMPUTATION, /* a checkpointed forward that runs again during backward */
    PHASE_FACTS,
};

/* What the framework says that a tensor is. */
enum role_fact {
    ROLE_FACT_NONE,
    ROLE_FACT_PARAMETER,
    ROLE_FACT_BUFFER,
    ROLE_FACT_GRADIENT,
    ROLE_FACT_BUCKET, /* of DistributedDataParallel */
    ROLE_FACT_OPTIMIZER_STATE,
    ROLE_FACT_KV_CACHE,
    ROLE_FACTS,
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
