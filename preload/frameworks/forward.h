/* Finding the framework's function that a hook stands in front of.
 *
 * Python loads a framework in a local scope, and two scopes may each hold a copy of the same
 * function. So the answer is kept for each calling object. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define FORWARD_CALLERS 32

struct forward {
    const char *symbol;
    _Atomic unsigned claimed; /* entries that some thread has filled or is filling */
    struct forward_entry {
        uintptr_t start;
        void *function;
        _Atomic uintptr_t length; /* stored last, with release: 0 matches no caller */
    } callers[FORWARD_CALLERS];
};

/* What the object that holds `caller` would bind the symbol to without us, and failing that any
 * definition, since a tail call hides its caller. NULL if there is none. The definition's library
 * stays loaded from then on. Keeps errno, but takes the loader's lock. */
void *framework_symbol(const char *symbol, const void *caller);

void *forward_find(struct forward *forward, const void *caller);

/* The same as framework_symbol(), with no lock after an object's first call. */
static inline void *forward_target(struct forward *forward, const void *caller)
{
    unsigned count = atomic_load_explicit(&forward->claimed, memory_order_relaxed);

    for (unsigned index = 0; index < count; index++) {
        struct forward_entry *entry = &forward->callers[index];
        uintptr_t length = atomic_load_explicit(&entry->length, memory_order_acquire);

        if (length && (uintptr_t)caller - entry->start < length)
            return entry->function;
    }
    return forward_find(forward, caller);
}

/* Declares a hook under a C++ name. Its body follows, and calls REAL(name) for the real one. */
/* NOLINTBEGIN(bugprone-macro-parentheses): declarations */
#define FRAMEWORK_HOOK(type, name, mangled, parameters)                                            \
    static struct forward name##_forward = {.symbol = mangled};                                    \
    EXPORT type name parameters __asm__(mangled);                                                  \
    type name parameters
/* NOLINTEND(bugprone-macro-parentheses) */

#define REAL(name)                                                                                 \
    ((__typeof__(name) *)forward_target(&name##_forward, __builtin_return_address(0)))
