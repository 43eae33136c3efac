/* The tables of hooked CUDA calls.
 *
 * Each hooked call is one row in its file's table. That row covers every way to reach the call: it
 * wraps the symbol for linked callers and for dlsym, and it tells the hooks of cuGetProcAddress
 * (resolver.c) about it. */
#pragma once

#include <stdbool.h>

#include "../loader/wrappers.h"
#include "call.h"
#include "definition.h"
#include "nvidia.h"
#include "record/record.h"

struct hook {
    struct wrapped *wrapped;
    const char *base_name; /* what the driver's resolver calls it; NULL for the runtime's calls */
    int first_version;     /* the first version for which the resolver gives this symbol */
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

#define DECLARE_TABLE(table) extern const struct hook *const table[];
CUDA_HOOK_TABLES(DECLARE_TABLE)

/* NULL for a call that is not hooked. */
struct wrapped *hook_by_request(const char *base_name, int version, bool per_thread_stream);

/* Defines a table from a macro ROWS(DRIVER, RUNTIME), each row of which is one of
 *
 *   DRIVER(symbol, base name, first version, parameters, call)
 *   RUNTIME(symbol, parameters, call)
 *
 * The compiler checks `parameters` against NVIDIA's prototype. `call` is the expression that serves
 * the hook, and in it `real` is the function that the program meant, and `api` says whose it is.
 */
#define HOOK_TABLE(table, ROWS)                                                                    \
    ROWS(DRIVER_HOOK_, RUNTIME_HOOK_)                                                              \
    const struct hook *const table[] = {ROWS(ADDRESS_, ADDRESS_) NULL}

#define ADDRESS_(name, ...) &name##_hook,
#define DRIVER_HOOK_(...) HOOK_(CUresult, API_DRIVER, __VA_ARGS__)
#define RUNTIME_HOOK_(name, ...) HOOK_(cudaError_t, API_RUNTIME, name, NULL, 0, __VA_ARGS__)

/* NOLINTBEGIN(bugprone-macro-parentheses): declarations */
#define HOOK_(type, its_api, name, base, version, parameters, call)                                \
    type name parameters;                                                                          \
    WRAP_SYMBOL(name, #name, NULL, type, parameters, ({                                            \
                    __attribute__((unused)) const enum cuda_api api = its_api;                     \
                    call;                                                                          \
                }))                                                                                \
    static const struct hook name##_hook = {&name##_wrapped, base, version};
/* NOLINTEND(bugprone-macro-parentheses) */
