/* Tells an orderly end from a kill. A pool ends its workers with a signal, and so does a notebook
 * its kernel. */
#pragma once

#include "model/model.h"

/* Fills in what each process's membership says of its end. */
void settle_endings(struct model *model);

/* Another process of the job sent the signal. */
static inline bool was_ended_by_job(const struct process_model *process)
{
    return process->status.end == END_KILLED && process->member.sender;
}

/* Whether it died in a way that is worth a warning. */
bool is_casualty(const struct process_model *process);

bool is_crash(const struct process_status *status);

/* It died of a SIGKILL from outside, or may have, and nothing could read the count of out-of-memory
 * kills then. Where that was read, it alone decides. */
bool may_be_uncounted_victim(const struct model *model, const struct process_model *process);
