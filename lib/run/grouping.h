/* Decides which traces belong to one run. docs/internals/report-rules.md gives the rules. */
#pragma once

#include "run/inputs.h"

struct found_run {
    ARRAY(struct input *) traces; /* sorted by node */
    uint64_t start_unix_us;       /* of the first to start */
    uint64_t latest_start_unix_us;
    const char *folder; /* in which all were found, or NULL */
    bool fills_folder;  /* no other run was found there */
    /* Unreadable traces in its folder, named as ranks that it lacks. */
    ARRAY(struct input *) unread;
};

struct found_runs {
    ARRAY(struct found_run) list; /* in the order of the inputs */
    size_t newest;
};

/* The inputs must have been through inputs_prescan(), and must outlive the result. An input that
 * has an error is in no run. */
struct found_runs find_runs(struct inputs *inputs);
void found_runs_clear(struct found_runs *runs);
