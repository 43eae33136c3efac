#include "signal_probe.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../command.h"

#define NAME "signal-probe"
/* Slurm and systemd signal a job's processes one by one, so the probe waits this long for its
 * own. */
#define GRACE_NS (20L * 1000 * 1000)
#define ANSWER_TIMEOUT_MS 2000

/* `pkill memtrace` must not hit the probe too, or its signal would pass for one to the group. */
static void take_another_name(void)
{
    prctl(PR_SET_NAME, NAME);
    for (char **word = own_arguments; *word; word++)
        strncpy(*word, word == own_arguments ? NAME : "", strlen(*word));
}

static void answer_queries(int fd)
{
    for (int signal; recv(fd, &signal, sizeof(signal), 0) == sizeof(signal);) {
        sigset_t set;
        int taken;

        sigemptyset(&set);
        sigaddset(&set, signal);
        do
            taken = sigtimedwait(&set, NULL, &(struct timespec){.tv_nsec = GRACE_NS});
        while (taken < 0 && errno == EINTR);
        send(fd, &taken, sizeof(taken), MSG_NOSIGNAL);
    }
}

struct signal_probe signal_probe_start(void)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return (struct signal_probe){-1, -1};

    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        take_another_name();
        answer_queries(ends[1]);
        _exit(0);
    }
    close(ends[1]);
    return (struct signal_probe){pid, ends[0]};
}

bool signal_probe_saw(const struct signal_probe *probe, int signal)
{
    struct pollfd answer = {.fd = probe->fd, .events = POLLIN};
    int taken;

    /* Drop late answers to earlier queries. */
    while (recv(probe->fd, &taken, sizeof(taken), MSG_DONTWAIT) > 0)
        continue;
    return send(probe->fd, &signal, sizeof(signal), MSG_NOSIGNAL | MSG_DONTWAIT) > 0 &&
           poll(&answer, 1, ANSWER_TIMEOUT_MS) > 0 &&
           recv(probe->fd, &taken, sizeof(taken), 0) > 0 && taken == signal;
}

void signal_probe_end(struct signal_probe *probe)
{
    if (probe->pid > 0) {
        kill(probe->pid, SIGKILL);
        waitpid(probe->pid, NULL, 0);
    }
    if (probe->fd >= 0)
        close(probe->fd);
    *probe = (struct signal_probe){-1, -1};
}
