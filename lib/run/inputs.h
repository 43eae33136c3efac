/* Turns the TRACE arguments into the paths of traces. */
#pragma once

#include "trace/prescan.h"

struct input {
    char *path;
    const char *folder; /* in which it was found; NULL if the user named it */
    struct prescan prescan;
    char *error; /* why it cannot be read, without the path; or NULL */
};

/* It starts as all zeros. */
struct inputs {
    ARRAY(struct input) traces;
    ARRAY(char *) folders;
};

/* A folder gives its *.zst files, and each NAME.zst of which only NAME.zst.live exists. Returns
 * NULL, or a message for a folder that cannot be read or holds neither. The caller frees it. */
char *inputs_add(struct inputs *inputs, const char *argument);

/* Fills in each input's prescan, or its error. A single trace needs no grouping, so it is
 * skipped. */
void inputs_prescan(struct inputs *inputs, size_t threads);

void inputs_clear(struct inputs *inputs);

/* If a job has just ended, waits a moment for its remaining child processes to end too. */
void inputs_await_last_processes(const struct inputs *inputs);
