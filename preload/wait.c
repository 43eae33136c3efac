/* The wait family. A process that is killed cannot say when, and the job's peak depends on it. The
 * instant at which its parent learns of it is the best time there is. */
#include <sys/resource.h>
#include <sys/wait.h>

#include "hooks.h"
#include "next.h"
#include "own_work.h"
#include "record/lifecycle.h"

static struct {
    pid_t (*wait)(int *);
    pid_t (*waitpid)(pid_t, int *, int);
    pid_t (*wait3)(int *, int, struct rusage *);
    pid_t (*wait4)(pid_t, int *, int, struct rusage *);
    int (*waitid)(idtype_t, id_t, siginfo_t *, int);
} real;

void prepare_wait_hooks(void)
{
    static atomic_bool found;

    if (atomic_load(&found))
        return;

    struct own_work work = own_work_begin();
    real.wait = next_symbol("wait");
    real.waitpid = next_symbol("waitpid");
    real.wait3 = next_symbol("wait3");
    real.wait4 = next_symbol("wait4");
    real.waitid = next_symbol("waitid");
    atomic_store(&found, true);
    own_work_end(work);
}

/* With no status, a child that has only stopped cannot be told from one that has ended. */
static pid_t after_wait(pid_t child, const int *status, int options)
{
    if (child > 0 && (status ? WIFEXITED(*status) || WIFSIGNALED(*status)
                             : !(options & (WUNTRACED | WCONTINUED))))
        record_reaped((uint32_t)child);
    return child;
}

EXPORT pid_t wait(int *status)
{
    prepare_wait_hooks();
    return after_wait(real.wait(status), status, 0);
}

EXPORT pid_t waitpid(pid_t which, int *status, int options)
{
    prepare_wait_hooks();
    return after_wait(real.waitpid(which, status, options), status, options);
}

EXPORT pid_t wait3(int *status, int options, struct rusage *usage)
{
    prepare_wait_hooks();
    return after_wait(real.wait3(status, options, usage), status, options);
}

EXPORT pid_t wait4(pid_t which, int *status, int options, struct rusage *usage)
{
    prepare_wait_hooks();
    return after_wait(real.wait4(which, status, options, usage), status, options);
}

EXPORT int waitid(idtype_t type, id_t which, siginfo_t *info, int options)
{
    prepare_wait_hooks();

    int result = real.waitid(type, which, info, options);
    if (result == 0 && info && info->si_pid > 0 &&
        (info->si_code == CLD_EXITED || info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED))
        record_reaped((uint32_t)info->si_pid);
    return result;
}
