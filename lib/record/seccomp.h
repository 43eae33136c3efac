/* Keeps a process that a seccomp filter confines alive, and recording. Every function keeps errno.
 */
#pragma once

#include <alloca.h>
#include <linux/filter.h>
#include <stdbool.h>

/* Before an image's first system call that the loader has not made too. */
void learn_inherited_filters(bool founds_job);

struct confinement {
    bool is_strict;
    struct filter *filter;
};

/* Call these around the installing of a filter, or of strict mode if `program` is NULL. */
struct confinement before_confinement(const struct sock_fprog *program, bool for_all_threads);
void after_confinement(struct confinement confinement, bool succeeded);

/* An environment for the next image, which tells it of the filters. It lies on the caller's stack,
 * since a vfork child cannot allocate. */
#define WITH_FILTERS(environment)                                                                  \
    ({                                                                                             \
        size_t room_size = room_for_filters(environment);                                          \
        with_filters(environment, alloca(room_size * sizeof(char *)), room_size);                  \
    })
size_t room_for_filters(char *const environment[]);
char *const *with_filters(char *const environment[], char **room, size_t size);
