#pragma once

#include <gnu/lib-names.h>
#include <string.h>

#include "loader/objects.h"

/* Whether a function is libc's, and not another preload's. It returns false until the table of
 * objects has been filled, so do not cache an early answer. */
static inline bool is_in_libc(const void *function)
{
    struct object object;

    return object_holding(function, &object) && strcmp(object.name, LIBC_SO) == 0;
}
