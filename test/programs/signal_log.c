/* Prints "ready PID", then the number of each signal that arrives. SIGUSR2 ends it. With an
 * argument, it first leaves its process group. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    static const int signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGTERM};
    sigset_t set;

    (void)argv;
    sigemptyset(&set);
    for (size_t i = 0; i < sizeof(signals) / sizeof(signals[0]); i++)
        sigaddset(&set, signals[i]);
    sigaddset(&set, SIGRTMIN);
    sigprocmask(SIG_BLOCK, &set, NULL);
    if (argc > 1)
        setsid();
    dprintf(STDOUT_FILENO, "ready %d\n", getpid());
    for (int signal; (signal = sigwaitinfo(&set, NULL)) != SIGUSR2;) {
        if (signal > 0)
            dprintf(STDOUT_FILENO, "signal %d\n", signal);
    }
    return 0;
}
