/* Recognises operators that each have their own native function. If a stack passes through such a
 * function, that alone identifies the operator, so the operator costs nothing until it
 * allocates. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct native_stack;

/* One operator's function. The operator's name is a prefix that all share, followed by the first
 * `name_length` bytes of `text`. */
struct operator_code {
    uintptr_t start;
    const char *text;
    uint32_t size;
    _Atomic uint32_t name_length; /* 0 until it is known */
};

/* Sorts the list and keeps using it and the prefix, so both must stay valid. Call it once, while
 * muted. */
void adopt_operator_code(struct operator_code *list, size_t count, const char *prefix);

void name_operator_code(struct operator_code *function, size_t name_length);

/* It is 0 until there is a list, and changes whenever operator_in() may answer differently. */
uint32_t operator_code_version(void);

/* NULL if the address lies in no operator's function. */
struct operator_code *operator_code_at(uintptr_t address);

/* Whether any stack has passed through such a function yet. Without a working unwinder, none ever
 * does. */
bool stacks_reach_operator_code(void);

struct running_operator {
    uint32_t name; /* the id of a text, or 0 for none */
    uintptr_t stack_pointer;
};

/* Finds the outermost operator in a stack that has just been walked. Call it while muted. */
struct running_operator operator_in(const struct native_stack *stack);
