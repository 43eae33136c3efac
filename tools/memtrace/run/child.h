/* Runs a command as if we did not stand between it and whoever started us. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct child_result {
    pid_t pid;
    bool started; /* if not, a message has said why, and the status is an exit with 125 to 127 */
    int status;   /* as wait() gives it */
    int interrupted_by; /* the last signal with which somebody asked us to end meanwhile, or 0 */
};

/* The command has our terminal, our signal mask and dispositions, and each signal that we get,
 * once. We stop when it stops, and it is killed if we are. */
struct child_result child_run(char *const *command, bool output_to_stderr);

/* Returns the exit status that a shell would show, if the signal does not end us. */
int exit_by_signal(int signal);
int exit_like_child(int status);
