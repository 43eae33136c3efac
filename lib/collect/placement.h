/* Keeps the trace and its .live folder at their name, whatever the job does to the folder that they
 * are in. The collector holds them open, so it can move them back, or copy a deleted trace.
 *
 * Nothing is put back where it could get in the program's way: not into a folder that the program
 * may be removing, and no folder is made before the job's first process has ended. */
#pragma once

#include "collect/folders.h"

struct placement {
    struct job_folders *folders;
    struct spool_job_file *file;
    int trace_fd; /* keeps its number when the trace is copied */
    char *path;   /* where the trace belongs */

    uint64_t missing_since_ns; /* 0 while both are at their name */
    bool is_jobs_doing;        /* so they belong back, which the user's own removal does not ask */
    bool first_has_ended;
};

/* What is known of the job's first process, after placement_examine(). */
enum first_process {
    FIRST_RUNS, /* also in a program that is not traced */
    FIRST_EXITS,
    FIRST_IS_GONE,
};

/* Returns false and leaves errno on an error. Clear it also then. */
bool placement_init(struct placement *placement, struct job_folders *folders, int trace_fd,
                    const char *path);
void placement_clear(struct placement *placement);

/* Each round calls these two, and looks for ended processes between them. Only a thorough round
 * looks up names, or does anything before the end. */
void placement_examine(struct placement *placement, bool thorough, uint64_t now_ns);
void placement_mend(struct placement *placement, bool thorough, enum first_process first,
                    uint64_t now_ns);

/* Removes the spool, and leaves the trace at its name. Returns false and leaves errno if the trace
 * is lost. */
bool placement_finish(struct placement *placement);
