/* A rule says how to get from a frame to its caller's frame. It is learnt from libunwind once for
 * each code address. */
#pragma once

#include "record/stacks/objects.h"

enum rule_kind {
    RULE_UNKNOWN,
    RULE_OUTERMOST,
    RULE_NORMAL,    /* the caller's stack pointer is the address that `stack_pointer` describes */
    RULE_REALIGNED, /* the caller's stack pointer is stored at that address */
    /* Like RULE_REALIGNED, but the caller was interrupted by a signal and was not making a call. */
    RULE_SIGNAL,
};

enum place_base {
    BASE_STACK_POINTER,
    BASE_FRAME_POINTER,
    BASE_CALLERS_STACK_POINTER,
    BASE_NONE,
};

struct frame_place {
    int32_t offset : 29;
    uint32_t base : 3;
};

struct frame_rule {
    struct frame_place stack_pointer;
    struct frame_place return_address, frame_pointer; /* where they are saved, if they are */
    uint32_t kind;
};

/* Only one thread at a time may call this. If libunwind is missing, it reports that and returns
 * RULE_UNKNOWN. */
struct frame_rule learn_rule(const struct elf_object *object, uintptr_t address);
