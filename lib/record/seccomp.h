/* Keeps a process that a seccomp filter confines alive, and recording. Every function keeps errno.
 */
#pragma once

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

/* "NAME=VALUE" for the environment of the next image, or NULL if it needs none. */
char *filters_variable(void);
