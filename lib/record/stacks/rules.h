/* How to get from a frame to its caller's, learnt from libunwind once for each code address. */
#pragma once

#include "record/stacks/objects.h"

enum rule_kind {
    RULE_UNKNOWN,
    RULE_OUTERMOST,
    RULE_PLAIN,     /* the caller's stack pointer is the place itself */
    RULE_REALIGNED, /* it is stored at the place */
    RULE_SIGNAL,    /* so it is here, and the caller was interrupted rather than making a call */
};

enum place_base {
    BASE_STACK_POINTER,
    BASE_FRAME_POINTER,
    BASE_CALLERS_STACK_POINTER,
    BASE_NONE,
};

struct place {
    int32_t offset : 29;
    uint32_t base : 3;
};

struct frame_rule {
    struct place stack_pointer;
    struct place return_address, frame_pointer; /* where they are saved, if they are */
    uint32_t kind;
};

/* For one thread at a time. If libunwind is missing, this says so and the rule is unknown. */
struct frame_rule learn_rule(const struct object *object, uintptr_t address);
