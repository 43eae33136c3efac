/* Receipts tell `memtrace run` which traces its command wrote. It cannot predict their names, which
 * depend on the rank, the pid, and the names that other jobs hold.
 *
 * The variable holds "/proc/PID/fd/N:NAME", where the descriptor is a memory file with the random
 * name NAME. A job's first process appends a receipt to that file, and the collector appends more,
 * which say where the trace is by then. Launchers copy the variable to other machines and
 * containers. There the name does not match, so nothing is written. */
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
