/* Turns the TRACE arguments into the paths of traces. */
#pragma once

#include <stdbool.h>

#include "base/memory.h"

struct input {
    char *path;
    bool named; /* by the user, not found in a folder */
};

/* All zeros is an empty list. */
struct inputs {
    ARRAY(struct input) traces;
};

/* A folder gives its *.zst files, and each NAME.zst of which only NAME.zst.live exists. Returns
 * false, after a message, for a folder that cannot be read or holds neither. */
bool inputs_add(struct inputs *inputs, const char *argument);
void inputs_clear(struct inputs *inputs);
