/* Asks the kernel whether a process that is no child of ours has ended. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* With a descriptor, a zombie counts as ended and a reused pid is not mistaken for it. */
struct pid_watch {
    uint32_t pid;
    int pidfd; /* -1 where the kernel has none */
};

struct pid_watch pid_watch_open(uint32_t pid);
bool pid_watch_has_ended(struct pid_watch watch);
void pid_watch_close(struct pid_watch watch);

/* The three in one. */
bool pid_has_ended(uint32_t pid);
