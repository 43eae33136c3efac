/* The wait family. A killed process records no end time, and the job's peak depends on that time.
 * The moment at which its parent learns of the death is the best estimate, and the status says how
 * it ended. */
#include <sys/resource.h>
#include <sys/wait.h>

#include "hooks.h"
#include "loader/objects.h"
#include "next.h"
#include "own_work.h"
#include "record/family.h"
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

static void note_end(pid_t child, int status, const struct rusage *usage)
{
    record_reaped((uint32_t)child);
    record_wait_status(child, status, usage);
}

static pid_t after_wait(pid_t child, const int *status, const struct rusage *usage)
{
    if (child > 0 && (WIFEXITED(*status) || WIFSIGNALED(*status)))
        note_end(child, *status, usage);
    return child;
}

EXPORT pid_t wait4(pid_t which, int *status, int options, struct rusage *usage)
{
    int own_status;
    struct rusage own_usage;

    prepare_wait_hooks();
    status = status ? status : &own_status;
    usage = usage ? usage : &own_usage;
    return after_wait(real.wait4(which, status, options, usage), status, usage);
}

EXPORT pid_t wait3(int *status, int options, struct rusage *usage)
{
    int own_status;
    struct rusage own_usage;

    prepare_wait_hooks();
    status = status ? status : &own_status;
    usage = usage ? usage : &own_usage;
    return after_wait(real.wait3(status, options, usage), status, usage);
}

/* libc's wait() and waitpid() only call wait4(), so the hooks call that instead, which also gives
 * the child's peak RSS. If another preload hooks any of these, it must not be bypassed. */
static bool is_wait4(const void *function)
{
    return is_in_libc(function) && is_in_libc(real.wait4);
}

EXPORT pid_t waitpid(pid_t which, int *status, int options)
{
    int own_status;

    prepare_wait_hooks();
    if (is_wait4(real.waitpid))
        return wait4(which, status, options, NULL);
    status = status ? status : &own_status;
    return after_wait(real.waitpid(which, status, options), status, NULL);
}

EXPORT pid_t wait(int *status)
{
    int own_status;

    prepare_wait_hooks();
    if (is_wait4(real.wait))
        return wait4(-1, status, 0, NULL);
    status = status ? status : &own_status;
    return after_wait(real.wait(status), status, NULL);
}

EXPORT int waitid(idtype_t type, id_t which, siginfo_t *info, int options)
{
    prepare_wait_hooks();

    int result = real.waitid(type, which, info, options);
    if (result != 0 || !info || info->si_pid <= 0)
        return result;

    bool has_exited = info->si_code == CLD_EXITED;
    if (!has_exited && info->si_code != CLD_KILLED && info->si_code != CLD_DUMPED)
        return result;
    /* A later call reaps the child, and may give its peak too. */
    if (options & WNOWAIT)
        record_reaped((uint32_t)info->si_pid);
    else
        note_end(info->si_pid, has_exited ? W_EXITCODE(info->si_status, 0) : info->si_status, NULL);
    return result;
}
