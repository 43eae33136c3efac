/* Tells whether a process ended normally. A signal is not always a fault: a multiprocessing pool
 * ends its workers with one, and so does a notebook its kernel. */
#pragma once

#include "model/model.h"

/* Sets `is_root`, `job_succeeded` and `sender` in the `member` of every process. */
void classify_endings(struct model *model);

/* Whether the process was killed by a signal from another process of the job. */
static inline bool was_ended_by_job(const struct process_model *process)
{
    return process->status.end == END_KILLED && process->member.sender;
}

/* Whether the process was killed in a way that the user should be warned of. */
bool was_killed_unexpectedly(const struct process_model *process);

/* Whether the signal is one that a program's own fault raises, such as SIGSEGV or SIGABRT. */
bool is_crash(const struct process_status *status);

/* Whether the kernel may have killed the process for lack of memory without our knowing. That is so
 * if it died, or may have died, of a SIGKILL from outside the job, and the kernel's count of
 * out-of-memory kills could not be read at that time. If the count was read, the count decides. */
bool may_be_oom_killed(const struct model *model, const struct process_model *process);
