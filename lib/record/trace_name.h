/* Choosing the trace's name and taking hold of it, so that no trace is ever overwritten. */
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
    bool moved_no_trace;       /* that was an empty file or a link, not even named .zst */
    char other_file[PATH_MAX]; /* the wanted name, if a file that is no trace has it */
};

/* A straggler is a process whose job has already ended. It leaves that job's trace where it is.
 * Returns false and leaves errno on an error; `path` then names what was tried. */
bool trace_name_claim(struct trace_name *name, const char *host, int64_t rank, bool straggler);

/* Removes the .live folder again, for a job that could not start. */
void trace_name_release(struct trace_name *name);
