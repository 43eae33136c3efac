/* Finding the job that this process belongs to, or founding one. A forked child keeps its parent's;
 * after an exec, the job is found again through one environment variable. */
#pragma once

#include "spool/control.h"

extern struct job_link job_link;

enum job_search {
    JOB_FOUND,
    JOB_NONE,
    JOB_OVER,        /* an ancestor's job, which has ended */
    JOB_UNREACHABLE, /* this process or an ancestor has said so */
};

enum job_search job_find(void);

/* Whether the process has given up the rights that its next image would need to join the job. */
bool job_is_out_of_reach(void);

/* Makes the trace's name and the spool this job's. Returns false after saying why not. */
bool job_found(const char *host, int64_t rank, bool straggler);

/* Once the founder's own file is in the spool. Returns false after saying why not. */
bool job_start_collector(void);

/* Removes what job_found() made, and the founder's file. */
void job_abandon(void);

/* Keeps the descendants from each trying again, and each saying why they failed. */
void job_give_up(void);

/* Puts the variable into the environment. Repeating this is harmless. */
void job_export(void);

/* Why the collector has gone, for the job's one message. */
const char *job_collector_end(void);

/* The trace's path, as far as this process knows it; for messages. */
const char *job_trace_path(void);
