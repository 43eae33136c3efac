/* Hooks for functions that a process may not have: those of CUDA, the frameworks, C++ and jemalloc.
 *
 * These hooks are not exported. An export would make the symbol appear in a program that lacks it,
 * and would override a plugin's own definition. Instead, each definition that is loaded gets its
 * own wrapper, which redirect.c puts in its place. One name can have several definitions in a
 * process, such as those of two CUDA runtimes, or of the driver and a tool that wraps it. */
#pragma once

#include <stdatomic.h>

#include "objects.h"

#define WRAPPERS_PER_HOOK 8

struct wrapped {
    const char *symbol;
    bool (*applies_to)(const struct object *definer); /* NULL stands for every library */
    void *wrappers[WRAPPERS_PER_HOOK];
    /* What each wrapper calls. A slot is filled before its wrapper is handed out. */
    void *_Atomic reals[WRAPPERS_PER_HOOK];
    atomic_bool has_warned;
    uint32_t hash; /* of the symbol, once redirect.c has needed it */
};

/* The linker gathers what WRAP_SYMBOL defines. */
extern struct wrapped *const wrapped_symbols[] __asm__("__start_wrapped_symbols")
    __attribute__((visibility("hidden")));
extern struct wrapped *const wrapped_symbols_end[] __asm__("__stop_wrapped_symbols")
    __attribute__((visibility("hidden")));

/* NULL for a name that is not wrapped. Only operator new has a second hook for its name. */
struct wrapped *wrapped_by_symbol(const char *symbol);

/* The wrapper that stands for `real`, or `real` itself if that is NULL or already a wrapper. When
 * all wrappers are taken, it warns and returns `real`. */
void *wrapper_for(struct wrapped *wrapped, void *real);

/* True for the C++ runtime's operator new, whose blocks are counted even without a wrapper. It is
 * defined in operators.c. */
bool wrapped_only_for_size(const struct wrapped *wrapped);

/* Frees the wrappers of an object that has been unloaded. */
void release_wrappers(const struct object *object);

/* Returns the real function behind `wrapper`, or NULL if that is not one of this hook's
 * wrappers. */
void *real_behind(const struct wrapped *wrapped, const void *wrapper);

/* The function that the object itself defines, and never a wrapper. It takes no lock. */
void *real_function(const struct object *object, const char *symbol);

/* Reports, on stderr and in the trace, that calls of this function are not recorded, and why.
 * `cause` also says what to do, and has no final full stop. It does nothing if `has_warned` was
 * already set. */
void warn_of_unseen_calls(atomic_bool *has_warned, const char *name, const char *cause);

/* Like warn_of_unseen_calls(), for cases where there may have been no such call. */
void warn_of_possibly_unseen_calls(atomic_bool *has_warned, const char *name, const char *cause);

/* Defines the wrappers and `name##_wrapped`. `call` is the expression that serves the hook, and in
 * it `real` is the function that the program meant. */
/* NOLINTBEGIN(bugprone-macro-parentheses): declarations */
#define WRAP(name, symbol_text, condition, type, parameters, call)                                 \
    static struct wrapped name##_wrapped;                                                          \
    WRAPPER_(name, 0, type, parameters, call)                                                      \
    WRAPPER_(name, 1, type, parameters, call)                                                      \
    WRAPPER_(name, 2, type, parameters, call)                                                      \
    WRAPPER_(name, 3, type, parameters, call)                                                      \
    WRAPPER_(name, 4, type, parameters, call)                                                      \
    WRAPPER_(name, 5, type, parameters, call)                                                      \
    WRAPPER_(name, 6, type, parameters, call)                                                      \
    WRAPPER_(name, 7, type, parameters, call)                                                      \
    static struct wrapped name##_wrapped = {                                                       \
        .symbol = symbol_text,                                                                     \
        .applies_to = condition,                                                                   \
        .wrappers = {name##_wrapper0, name##_wrapper1, name##_wrapper2, name##_wrapper3,           \
                     name##_wrapper4, name##_wrapper5, name##_wrapper6, name##_wrapper7},          \
    };

#define WRAPPER_(name, slot, type, parameters, call)                                               \
    static type name##_wrapper##slot parameters                                                    \
    {                                                                                              \
        type(*real) parameters = name##_wrapped.reals[slot];                                       \
        return (type)(call);                                                                       \
    }

/* Like WRAP, and also lists the hook, so that each library's definition of the symbol is redirected
 * to a wrapper. */
#define WRAP_SYMBOL(name, ...)                                                                     \
    WRAP(name, __VA_ARGS__)                                                                        \
    static struct wrapped *const name##_listed __attribute__((used, section("wrapped_symbols"))) = \
        &name##_wrapped;
/* NOLINTEND(bugprone-macro-parentheses) */
