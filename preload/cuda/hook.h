/* The tables of hooked CUDA calls.
 *
 * A hooked call is one function, which takes the real call as an argument, and one row in its
 * file's table. The row serves every route: it exports the symbol for linked callers, and makes
 * the call known to the dlsym hook and the resolvers.
 *
 * One name can have several definitions in a process: two runtimes, or the driver and another
 * interposer. So a hook has several wrappers, and each stands for one definition. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "call.h"
#include "definition.h"
#include "nvidia.h"
#include "record/record.h"

#define WRAPPERS_PER_HOOK 6

struct hook {
    const char *symbol;
    const char *base_name; /* what the driver's resolver calls it; NULL for the runtime's calls */
    int first_version;     /* from which the resolver gives this symbol for that name */
    void *exported;
    void *wrappers[WRAPPERS_PER_HOOK];
    /* What each wrapper calls. A slot is filled before its wrapper is handed out. */
    void *_Atomic reals[WRAPPERS_PER_HOOK];
    atomic_bool warned;
};

/* A file's table is made by HOOK_TABLE, and ends with NULL. */
#define CUDA_HOOK_TABLES(X)                                                                        \
    X(array_hooks)                                                                                 \
    X(block_hooks)                                                                                 \
    X(context_hooks)                                                                               \
    X(graph_hooks)                                                                                 \
    X(pool_hooks)                                                                                  \
    X(resolver_hooks)                                                                              \
    X(stream_hooks)                                                                                \
    X(vmm_hooks)

#define DECLARE_TABLE(table) extern struct hook *const table[];
CUDA_HOOK_TABLES(DECLARE_TABLE)

/* These two return NULL for a call that is not hooked. */
struct hook *hook_by_symbol(const char *symbol);
struct hook *hook_by_request(const char *base_name, int version, bool per_thread_stream);

bool hook_owns(const struct hook *hook, const void *function);

/* The wrapper that stands for `real`, or `real` itself if that is NULL or already ours. */
void *hook_wrap(struct hook *hook, void *real);

/* Says once, on stderr and in the trace, that calls of this hook go unseen, and why. */
void hook_warn_unseen(struct hook *hook, const char *cause);

/* Defines a table from a macro ROWS(DRIVER, RUNTIME), each row of which is one of
 *
 *   DRIVER(symbol, base name, first version, parameters, call)
 *   RUNTIME(symbol, parameters, call)
 *
 * The compiler checks `parameters` against NVIDIA's prototype. `call` is the expression that serves
 * the hook, and in it `real` is the function that the program meant, and `layer` says whose it is.
 */
#define HOOK_TABLE(table, ROWS)                                                                    \
    ROWS(DRIVER_HOOK_, RUNTIME_HOOK_)                                                              \
    struct hook *const table[] = {ROWS(ADDRESS_, ADDRESS_) NULL}

#define ADDRESS_(name, ...) &name##_hook,
#define DRIVER_HOOK_(...) HOOK_(CUresult, CUDA_ERROR_NOT_INITIALIZED, __VA_ARGS__)
#define RUNTIME_HOOK_(name, ...)                                                                   \
    HOOK_(cudaError_t, cudaErrorInsufficientDriver, name, NULL, 0, __VA_ARGS__)

#define LAYER_(name)                                                                               \
    __attribute__((unused)) const enum layer layer =                                               \
        name##_hook.base_name ? LAYER_DRIVER : LAYER_RUNTIME

/* NOLINTBEGIN(bugprone-macro-parentheses): declarations */
#define WRAPPER_(type, name, slot, parameters, call)                                               \
    static type name##_wrapper##slot parameters                                                    \
    {                                                                                              \
        __typeof__(name) *real = name##_hook.reals[slot];                                          \
        LAYER_(name);                                                                              \
        return (type)(call);                                                                       \
    }

#define HOOK_(type, absent, name, base, version, parameters, call)                                 \
    static struct hook name##_hook;                                                                \
    EXPORT type name parameters                                                                    \
    {                                                                                              \
        __typeof__(name) *real = definition_for(#name, __builtin_return_address(0));               \
        LAYER_(name);                                                                              \
        return real ? (type)(call) : absent;                                                       \
    }                                                                                              \
    WRAPPER_(type, name, 0, parameters, call)                                                      \
    WRAPPER_(type, name, 1, parameters, call)                                                      \
    WRAPPER_(type, name, 2, parameters, call)                                                      \
    WRAPPER_(type, name, 3, parameters, call)                                                      \
    WRAPPER_(type, name, 4, parameters, call)                                                      \
    WRAPPER_(type, name, 5, parameters, call)                                                      \
    static struct hook name##_hook = {                                                             \
        .symbol = #name,                                                                           \
        .base_name = base,                                                                         \
        .first_version = version,                                                                  \
        .exported = name,                                                                          \
        .wrappers = {name##_wrapper0, name##_wrapper1, name##_wrapper2, name##_wrapper3,           \
                     name##_wrapper4, name##_wrapper5},                                            \
    };
/* NOLINTEND(bugprone-macro-parentheses) */
