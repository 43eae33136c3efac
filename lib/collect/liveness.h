/* Finds out whether a process is still alive, and so can still write to its file in the spool. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct collector;
struct tracked;

bool holds_spool_file(const struct collector *collector, struct tracked *process);

/* Whether the process is in the collector's pid namespace. */
bool has_our_pids(const struct tracked *process);

/* Whether a later member has the same pid, as it does after an exec. */
bool has_successor(const struct collector *collector, const struct tracked *process);

/* ---- Whether a pid has ended. It need not be our child. */

/* With a pidfd, a zombie counts as ended, and a new process that reuses the pid is not mistaken for
 * the old one. */
struct pid_watch {
    uint32_t pid;
    int pidfd; /* -1 where the kernel has none */
};

struct pid_watch pid_watch_open(uint32_t pid);
bool pid_watch_has_ended(struct pid_watch watch);
void pid_watch_close(struct pid_watch watch);

/* Opens a watch, checks it and closes it. */
bool pid_has_ended(uint32_t pid);
