/* Turns the TRACE arguments into the paths of traces. */
#pragma once

#include "trace/prescan.h"

struct input {
    char *path;
    const char *folder; /* in which it was found; NULL if the user named it */
    struct prescan prescan;
    char *error; /* why it cannot be read, without the path; or NULL */
};

/* All zeros is an empty list. */
struct inputs {
    ARRAY(struct input) traces;
    ARRAY(char *) folders;
};

/* A folder gives its *.zst files, and each NAME.zst of which only NAME.zst.live exists. Returns
 * NULL, or a message for a folder that cannot be read or holds neither. The caller frees it. */
char *inputs_add(struct inputs *inputs, const char *argument);

/* Fills in each input's survey, or its error. A single trace needs none, and gets none. */
void inputs_prescan(struct inputs *inputs, size_t threads);

void inputs_clear(struct inputs *inputs);

/* Gives the helpers of a job that has just ended a moment to end too. */
void inputs_await_stragglers(const struct inputs *inputs);
