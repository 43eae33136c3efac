/* Tells a signal that was sent to us alone from one that was sent to our whole process group.
 *
 * The command stays in our group, so that the terminal, pipelines and `kill -- -PGID` treat it as
 * they would without us. It has then had the second kind already. A signal does not say which kind
 * it is, so an idle process in the same group is asked whether it got one too. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct signal_probe {
    pid_t pid; /* or -1, if none could be started */
    int fd;
};

/* Call with the signals blocked. */
struct signal_probe signal_probe_start(void);

/* Call once for each signal that we have taken. */
bool signal_probe_saw(const struct signal_probe *probe, int signal);

void signal_probe_end(struct signal_probe *probe);
