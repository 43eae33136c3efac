/* Asks the kernel whether a process has ended. It need not be our child. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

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
