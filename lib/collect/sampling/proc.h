/* What /proc says of one process's memory. Each call returns false if it says nothing. */
#pragma once

#include <stdbool.h>

#include "spool/layout.h"

/* Counters, which cost the same at any size and take no lock of the process's. */
struct proc_status {
    uint64_t anonymous, file, shared, swapped;
    uint64_t high_water;

    /* What follows is for kernels that tell less than Linux, as gVisor's does. */
    bool lacks_kinds;     /* all is under `anonymous` until kinds_apply() has moved it */
    uint64_t unknown;     /* the part of `anonymous` that this could not tell */
    bool lacks_pss;       /* and it keeps no high-water mark in /proc */
    bool has_high_water;  /* else that is only the present RSS */
    uint64_t rss_ceiling; /* the process's RSS never passed this; 0 if it is not known */
};

/* From a walk of the page tables, during which the process cannot map or unmap. */
struct proc_walk {
    uint64_t anonymous, file_and_shared;
    uint64_t pss_anonymous, pss_file, pss_shared;
    uint64_t private_anonymous;
    uint64_t faulted_before, faulted_after; /* a page for each minor fault so far */
};

bool proc_read_status(uint32_t pid, struct proc_status *status);
bool proc_walk(uint32_t pid, struct proc_walk *walk);

/* The text of /proc/PID/status, as the process itself has read it. */
bool proc_parse_status(const char *text, struct proc_status *status);

/* The same, as the process read them at its end. */
bool proc_status_at_end(const struct own_readings *readings, struct proc_status *status);
bool proc_walk_at_end(const struct own_readings *readings, struct proc_walk *walk);

/* False where /proc was mounted for another pid namespace. */
bool proc_has_our_pids(void);

static inline uint64_t shareable(const struct proc_status *status)
{
    return status->file + status->shared;
}

static inline uint64_t rss_of(const struct proc_status *status)
{
    return status->anonymous + status->file + status->shared;
}
