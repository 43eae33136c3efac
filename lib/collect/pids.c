#include "collect/pids.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "spool/system_call.h"

struct pid_watch pid_watch_open(uint32_t pid)
{
    return (struct pid_watch){pid, (int)sys_call(SYS_pidfd_open, pid, 0)};
}

bool pid_watch_has_ended(struct pid_watch watch)
{
    if (watch.pidfd >= 0)
        return poll(&(struct pollfd){.fd = watch.pidfd, .events = POLLIN}, 1, 0) > 0;
    return kill((pid_t)watch.pid, 0) != 0 && errno == ESRCH;
}

void pid_watch_close(struct pid_watch watch)
{
    if (watch.pidfd >= 0)
        close(watch.pidfd);
}

bool pid_has_ended(uint32_t pid)
{
    struct pid_watch watch = pid_watch_open(pid);
    bool has_ended = pid_watch_has_ended(watch);

    pid_watch_close(watch);
    return has_ended;
}
