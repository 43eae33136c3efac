/* How `memtrace run` learns which traces its command wrote. Their names cannot be foreseen: they
 * depend on the rank, the pid, and what other jobs hold.
 *
 * The variable holds "/proc/PID/fd/N:NAME", where the descriptor is a memory file of that random
 * name. A job's founder appends a receipt, and its collector appends later ones, which say where
 * the trace is by then. Launchers carry the variable to other machines and containers, where the
 * name does not match. */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "spool/layout.h"

#define RECEIPT_VARIABLE "MEMTRACE_RECEIPT"

struct receipt {
    uint64_t job_id;
    uint64_t collector_pid;
    char trace[PATH_MAX];
};

/* `variable` is the variable's value, or NULL. */
void leave_receipt(const char *variable, const struct spool_job_file *file, const char *trace);
