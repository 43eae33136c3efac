/* The MEMTRACE_ variables. libmemtrace(7) describes them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum stack_mode {
    STACKS_AUTO,
    STACKS_ALL,
    STACKS_NONE,
};

struct settings {
    const char *output, *spool; /* or NULL */
    uint64_t max_size;
    uint64_t max_steps; /* UINT64_MAX for no limit */
    enum stack_mode stacks;
    bool disabled, quiet;
    bool system_clock, probe;
};

extern struct settings settings;

/* A bad value leaves the default in place. Pass `complain` only in a job's first process, so that
 * the processes which inherit the value do not repeat the message. */
void settings_read(bool complain);
