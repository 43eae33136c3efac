/* Processes that may yet join the job: one that has called exec and is still loading, or a child
 * that its parent left behind. The job stays open while any of them lives. */
#pragma once

#include "collect/collector.h"
#include "collect/liveness.h"

/* All zeros is an empty list. */
struct pending_processes {
    ARRAY(struct pid_watch) list;
    uint64_t unknown_until_ns; /* wait until then for processes whose pids are unknown */
};

/* Call for a process that is dead or has announced its exit. */
void pending_processes_note(struct pending_processes *pending, const struct collector *collector,
                            struct tracked *process);

/* A pid that has joined is followed as a member from then on. */
void pending_processes_forget(struct pending_processes *pending, uint32_t pid);

/* Drops the processes that have ended, and returns whether any remain. */
bool pending_processes_remain(struct pending_processes *pending);

void pending_processes_clear(struct pending_processes *pending);
