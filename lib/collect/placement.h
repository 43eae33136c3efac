/* Keeps the trace and its .live folder at their path, whatever the job does to the folder that they
 * are in. The collector holds them open, so it can move them back, or copy a deleted trace.
 *
 * Nothing is put back where it could get in the program's way. It is not put into a folder that the
 * program may be removing, and no folder is created before the job's first process has ended. */
#pragma once

#include "collect/folders.h"

struct placement {
    struct job_folders *folders;
    struct spool_job_file *file;
    int trace_fd; /* keeps its number when the trace is copied */
    char *path;   /* where the trace belongs */

    uint64_t missing_since_ns; /* 0 while both are in place */
    /* If the job moved or deleted them, they are put back. If the user did, they are not. */
    bool is_moved_by_job;
    bool first_has_ended;
};

/* What is known of the job's first process, after placement_examine(). */
enum first_process {
    FIRST_RUNS, /* even if it now runs a program that is not traced */
    FIRST_EXITS,
    FIRST_IS_GONE,
};

/* Returns false and leaves errno on an error. Call placement_clear() in either case. */
bool placement_init(struct placement *placement, struct job_folders *folders, int trace_fd,
                    const char *path);
void placement_clear(struct placement *placement);

/* Each poll calls these two, and looks for ended processes between them. Only a thorough poll looks
 * up paths. The other polls repair nothing, unless the first process has just ended. */
void placement_examine(struct placement *placement, bool thorough, uint64_t now_ns);
void placement_repair(struct placement *placement, bool thorough, enum first_process first,
                      uint64_t now_ns);

/* Removes the spool, and leaves the trace at its path. Returns false and leaves errno if the trace
 * is lost. */
bool placement_finish(struct placement *placement);
