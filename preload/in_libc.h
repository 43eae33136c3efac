/* Tells libc's function from another preload's. */
#pragma once

#include <gnu/lib-names.h>
#include <string.h>

#include "loader/objects.h"

/* False until the table of objects has been filled, so ask at the time of the call. */
static inline bool is_in_libc(const void *function)
{
    struct object object;

    return object_holding(function, &object) && strcmp(object.name, LIBC_SO) == 0;
}
