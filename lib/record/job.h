/* Finding the job that this process belongs to, or founding one. A forked child keeps its parent's;
 * after an exec, the job is found again through one environment variable. */
#pragma once

#include "spool/control.h"

extern struct job_link job_link;

enum job_search {
    JOB_FOUND,
    JOB_NONE,
    JOB_OVER,        /* an ancestor's job, which has ended */
    JOB_UNREACHABLE, /* said so */
};

enum job_search job_find(void);

/* Makes the trace's name and the spool this job's. Returns false after saying why not. */
bool job_found(const char *host, int64_t rank, bool straggler);

/* Once the founder's own file is in the spool. Returns false after saying why not. */
bool job_start_collector(void);

/* Removes what job_found() made, and the founder's file. */
void job_abandon(void);

/* Puts the variable into the environment. Repeating this is harmless. */
void job_export(void);

/* The trace's path, as far as this process knows it; for messages. */
const char *job_trace_path(void);
