/* Tells a signal that was sent to us alone from one that was sent to our whole process group.
 *
 * The command stays in our group, so that the terminal, pipelines and `kill -- -PGID` treat it as
 * they would without us. A signal to the group therefore reaches it directly, and must not be
 * forwarded as well. A signal does not say how it was sent, so we keep an idle process in the
 * group, the probe, and ask it whether it received the signal too. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct signal_probe {
    pid_t pid; /* or -1, if none could be started */
    int fd;
};

/* Call with all signals blocked, since the probe inherits the mask. */
struct signal_probe signal_probe_start(void);

/* Whether the probe received this signal too. Call once for each signal that we receive. */
bool signal_probe_saw(const struct signal_probe *probe, int signal);

void signal_probe_end(struct signal_probe *probe);
