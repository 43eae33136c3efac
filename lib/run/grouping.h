/* Decides which traces are one run. docs/internals/report-rules.md gives the rules. */
#pragma once

#include "run/inputs.h"

struct found_run {
    ARRAY(struct input *) traces; /* those of one node side by side */
    uint64_t start_unix_us;       /* of the first to start */
    uint64_t latest_start_unix_us;
    const char *folder;           /* in which all were found, or NULL */
    bool fills_folder;            /* no other run was found there */
    ARRAY(struct input *) unread; /* beside them, and named as ranks that the run lacks */
};

struct found_runs {
    ARRAY(struct found_run) list; /* in the order of the inputs */
    size_t newest;
};

/* The inputs must be surveyed, and outlive the result. One that has an error is in no run. */
struct found_runs find_runs(struct inputs *inputs);
void found_runs_clear(struct found_runs *runs);
