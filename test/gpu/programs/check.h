/* What the CUDA test programs share. */
#pragma once

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../standin/standin.h"

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);                \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

#define LOOK_UP(handle, name) ((__typeof__(name) *)must_find(handle, #name))

static inline void *must_open(const char *library, int scope)
{
    void *handle = dlopen(library, RTLD_NOW | scope);
    if (!handle)
        fprintf(stderr, "%s\n", dlerror());
    CHECK(handle);
    return handle;
}

static inline void *must_find(void *handle, const char *name)
{
    void *function = dlsym(handle, name);
    CHECK(function && !dlerror());
    return function;
}

struct scenario {
    const char *name;
    void (*run)(void);
};

/* Runs the scenario that the first argument names. The list ends with a NULL name. */
static inline int run_scenario(const struct scenario *scenario, int argc, char **argv)
{
    CHECK(argc == 2);
    while (scenario->name && strcmp(scenario->name, argv[1]))
        scenario++;
    CHECK(scenario->name);
    scenario->run();
    return 0;
}
