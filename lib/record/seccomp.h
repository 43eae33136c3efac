/* Keeps memtrace from getting a process killed by its seccomp filter, and keeps recording where
 * possible. Every function keeps errno. */
#pragma once

#include <alloca.h>
#include <linux/filter.h>
#include <stdbool.h>

/* Call this after each exec, before making any system call that the dynamic loader has not already
 * made. */
void learn_inherited_filters(bool creates_job);

struct confinement {
    bool is_strict;
    struct filter *filter;
};

/* Call these around the installation of a filter, or of strict mode if `program` is NULL. */
struct confinement before_confinement(const struct sock_fprog *program, bool for_all_threads);
void after_confinement(struct confinement confinement, bool succeeded);

/* Builds an environment for an exec that also tells the next program about the filters. It lies on
 * the caller's stack, because a vfork child cannot allocate. */
#define WITH_FILTERS(environment)                                                                  \
    ({                                                                                             \
        size_t room_size = room_for_filters(environment);                                          \
        with_filters(environment, alloca(room_size * sizeof(char *)), room_size);                  \
    })
size_t room_for_filters(char *const environment[]);
char *const *with_filters(char *const environment[], char **room, size_t size);
