/* Reads a process's identity and state from /proc. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/bytes.h"

#define COMM_SIZE 16

/* gVisor leaves the flags, the faults, the start and the status at 0. */
struct proc_stat {
    char name[COMM_SIZE];
    char state;
    uint32_t ppid, group, session;
    uint64_t flags, threads;
    uint64_t faults; /* with those of the children that it has waited for */
    uint64_t start_ticks, mapped_bytes;
    uint32_t wait_status;
};

/* The kernel's flags for a task. */
#define TASK_IS_EXITING 0x4
#define TASK_IS_FORK 0x40 /* it has not called exec since */

bool proc_read_stat(uint32_t pid, struct proc_stat *stat);

/* Reads the start of a file such as /proc/PID/cmdline into `words`, and adds a NUL that is not
 * counted in the size. Returns false if the file cannot be read. */
bool proc_read_words(uint32_t pid, const char *name, struct buffer *words);

static inline bool stat_has_ended(const struct proc_stat *stat)
{
    return (stat->state == 'Z' || stat->state == 'X') && stat->threads <= 1;
}
