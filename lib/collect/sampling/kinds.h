/* Splits RSS into anonymous memory, files and shared memory where /proc/PID/status does not, as
 * under gVisor. That takes the long list in /proc/PID/smaps, so it is read less often than the
 * total. */
#pragma once

#include <stdio.h>

#include "collect/sampling/proc.h"

/* All zeros is a process that has not been read. */
struct kinds {
    uint64_t anonymous, file, shared;
    uint64_t read_ns, cost_ns;
};

/* Reads the text of smaps, and closes the file, which may be NULL. */
void kinds_parse(struct kinds *kinds, FILE *smaps);

/* Whether a new reading is worth its cost, in a job that has this many processes. */
bool kinds_are_due(const struct kinds *kinds, uint64_t rss, size_t processes);
void kinds_read(struct kinds *kinds, uint32_t pid);

/* Splits the status's RSS according to the last reading. What that cannot account for becomes
 * `unknown`. */
void kinds_apply(const struct kinds *kinds, struct proc_status *status);
