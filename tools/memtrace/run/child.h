/* Runs a command as if we did not stand between it and whoever started us. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct ending {
    pid_t pid;
    bool started; /* if not, a message has said why, and the status is an exit with 125 to 127 */
    int status;   /* as wait() gives it */
    int request;  /* the last signal with which somebody asked us to end meanwhile, or 0 */
};

/* The command has our terminal, our signal mask and dispositions, and each signal that we get,
 * once. We stop when it stops, and it is killed if we are. */
struct ending run_child(char *const *command, bool output_to_stderr);

/* Returns the exit status that a shell would show, if the signal does not end us. */
int end_by_signal(int signal);
int end_like(int status);
