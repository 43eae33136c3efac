/* Chooses the trace's name and claims it, so that no trace is ever overwritten. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

struct trace_name {
    char path[PATH_MAX];
    char live[PATH_MAX];       /* the folder PATH.live */
    int lock_fd;               /* its lock, which the job holds */
    bool displaced;            /* the wanted name was another job's */
    char moved_to[PATH_MAX];   /* where an earlier trace went, or "" */
    bool moved_no_trace;       /* what was moved was an empty file or a link, and not named .zst */
    char other_file[PATH_MAX]; /* the wanted name, if a file that is not a trace has it */
};

/* `is_late` means that the process inherited a job which has already ended. That job's trace is
 * then left where it is. On an error this returns false and leaves errno, and `path` holds the name
 * that was tried. */
bool trace_name_claim(struct trace_name *name, const char *host, int64_t rank, bool is_late);

/* Removes the .live folder again, for a job that could not start. */
void trace_name_release(struct trace_name *name);
