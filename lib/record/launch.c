#include "record/launch.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "record/path.h"
#include "spool/collector_errors.h"
#include "spool/system.h"

#define COLLECTOR_IN_TREE "libexec/memtrace/memtrace-collect"
#define FIRST_SPARE_FD (NAME_LOCK_FD + 1)

struct launch {
    char *arguments[4];
    struct spool_job_file *file;
    int job_lock_fd, name_lock_fd;
    bool needs_keeper;
    uint32_t program_pid;
};

bool find_collector(char path[PATH_MAX])
{
    static char library[PATH_MAX];
    Dl_info self;

    format_path(path, "%s", COLLECTOR_IN_TREE);
    errno = ENOENT;
    if (!dladdr(library, &self) || !realpath(self.dli_fname, library))
        return false;
    for (int level = 0; level < 2 && strrchr(library, '/'); level++)
        *strrchr(library, '/') = '\0';
    return format_path(path, "%s/" COLLECTOR_IN_TREE, library) &&
           sys_call(SYS_faccessat, AT_FDCWD, path, X_OK) == 0;
}

/* Like fork(), but it runs no atfork handler, and an exit signal of 0 hides the child from wait().
 */
static long clone_process(int exit_signal)
{
    return sys_call(SYS_clone, exit_signal, NULL, NULL, NULL, NULL);
}

/* Closes only the descriptors that are open. Under gVisor, trying every number would take
 * seconds. */
static bool close_listed_from(int first)
{
    _Alignas(struct dirent64) char entries[1024];
    int folder = sys_open("/proc/self/fd", O_RDONLY | O_DIRECTORY);
    long size;

    if (folder < 0)
        return false;
    while ((size = sys_call(SYS_getdents64, folder, entries, sizeof(entries))) > 0) {
        for (long at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            int fd = (int)strtoul(entry->d_name, NULL, 10);

            if (entry->d_name[0] != '.' && fd >= first && fd != folder)
                sys_close(fd);
            at += entry->d_reclen;
        }
    }
    sys_close(folder);
    return size == 0;
}

static void close_from(int first)
{
    if (sys_call(SYS_close_range, first, ~0U, 0) == 0 || close_listed_from(first))
        return;

    uint64_t limit = sys_limit(RLIMIT_NOFILE);
    for (uint64_t fd = (uint64_t)first; fd < limit && fd < (1 << 16); fd++)
        sys_close((int)fd);
}

static void allow_all_descriptors(void)
{
    struct rlimit limit;

    if (sys_call(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        sys_call(SYS_prlimit64, 0, RLIMIT_NOFILE, &limit, NULL);
    }
}

/* Gives the collector its fixed descriptors and closes all others. Returns false if the limit on
 * open files is too low. */
static bool arrange_descriptors(const struct launch *launch)
{
    static char errors[PATH_MAX];
    long job_lock = sys_call(SYS_fcntl, launch->job_lock_fd, F_DUPFD, FIRST_SPARE_FD);
    long name_lock = sys_call(SYS_fcntl, launch->name_lock_fd, F_DUPFD, FIRST_SPARE_FD);

    if (job_lock < 0 || name_lock < 0)
        return false;
    sys_call(SYS_dup3, job_lock, JOB_LOCK_FD, 0);
    sys_call(SYS_dup3, name_lock, NAME_LOCK_FD, 0);
    close_from(FIRST_SPARE_FD);
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        sys_close(fd);
        if (fd == STDERR_FILENO && format_path(errors, "%s/" ERRORS_NAME, launch->arguments[1]) &&
            sys_call(SYS_openat, AT_FDCWD, errors, O_WRONLY | O_CREAT | O_EXCL,
                     S_IRUSR | S_IWUSR) >= 0)
            continue;
        if (sys_call(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR) < 0)
            sys_call(SYS_openat, AT_FDCWD, "/", O_RDONLY);
    }
    return true;
}

/* Removes LD_PRELOAD, because the program's preloads must not run in the collector. */
static char **environment_for_collector(void)
{
    static char *none[] = {NULL};
    char **kept = environ;

    if (!environ)
        return none;
    for (char **entry = environ; *entry; entry++) {
        if (strncmp(*entry, "LD_PRELOAD=", strlen("LD_PRELOAD=")) != 0)
            *kept++ = *entry;
    }
    *kept = NULL;
    return environ;
}

/* This process's pid as /proc shows it. That differs from getpid() if /proc belongs to another pid
 * namespace. */
static uint32_t pid_in_proc(void)
{
    char pid[16] = "";

    sys_call(SYS_readlinkat, AT_FDCWD, "/proc/self", pid, sizeof(pid) - 1);
    return (uint32_t)strtoul(pid, NULL, 10);
}

/* If the program is pid 1 or a subreaper, it would adopt an orphaned collector, which would then
 * show up in its wait(). In that case the collector's parent, called the keeper, stays alive. It
 * must outlive the program even if the collector does not: once the program has called exec, the
 * keeper's exit raises SIGCHLD although it was cloned without an exit signal. */
static void keep_collector(const struct launch *launch)
{
    close_from(0);
    sys_call(SYS_chdir, "/");
    sys_call(SYS_prctl, PR_SET_NAME, "memtrace-keeper");
    sys_call(SYS_wait4, -1, NULL, __WALL, NULL);
    while ((uint32_t)sys_call(SYS_getppid) == launch->program_pid)
        sys_sleep(100 * NS_PER_MS);
}

/* Returns only on an error. */
static void become_collector(const struct launch *launch)
{
    atomic_store(&launch->file->place.collector_pid, pid_in_proc());
    sys_call(SYS_execve, launch->arguments[0], launch->arguments, environment_for_collector());
    atomic_store(&launch->file->job.collector_errno, (uint32_t)errno);
}

/* Runs in a copy of the program, with every signal blocked. Returns its exit status. */
static int run_intermediate(const struct launch *launch)
{
    if (launch->needs_keeper)
        atomic_store(&launch->file->keeper_pid, pid_in_proc());
    sys_call(SYS_setsid);
    sys_call(SYS_umask, S_IRWXG | S_IRWXO);
    allow_all_descriptors();
    if (!arrange_descriptors(launch)) {
        atomic_store(&launch->file->job.collector_errno, EMFILE);
        return EMFILE;
    }

    long collector = clone_process(SIGCHLD);
    if (collector == 0)
        become_collector(launch);
    if (collector <= 0)
        return errno;
    if (launch->needs_keeper)
        keep_collector(launch);
    return 0;
}

/* Turns off the subreaper role, so that the collector is adopted by someone else and needs no
 * keeper. This is safe only while the process has no descendants whose orphans it could miss. */
static bool pause_adopting(void)
{
    siginfo_t ignored;

    return sys_call(SYS_waitid, P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT | __WALL, NULL) !=
               0 &&
           errno == ECHILD && sys_call(SYS_prctl, PR_SET_CHILD_SUBREAPER, 0L, 0L, 0L, 0L) == 0;
}

bool launch_collector(const char *path, const char *folder, const char *trace,
                      struct spool_job_file *file, int job_lock_fd, int name_lock_fd)
{
    int subreaper = 0, status = 0;

    sys_call(SYS_prctl, PR_GET_CHILD_SUBREAPER, &subreaper);

    bool has_paused = subreaper && pause_adopting();
    struct launch launch = {
        .arguments = {(char *)path, (char *)folder, (char *)trace},
        .file = file,
        .job_lock_fd = job_lock_fd,
        .name_lock_fd = name_lock_fd,
        .needs_keeper = (subreaper && !has_paused) || sys_getpid() == 1,
        .program_pid = sys_getpid(),
    };

    uint64_t mask = sys_block_signals(ALL_SIGNALS);
    long child = clone_process(0);
    if (child == 0)
        sys_call(SYS_exit_group, run_intermediate(&launch));

    int error = child < 0 ? errno : 0;
    if (child > 0 && !launch.needs_keeper &&
        sys_call(SYS_wait4, child, &status, __WCLONE, NULL) > 0)
        error = WEXITSTATUS(status);
    if (has_paused)
        sys_call(SYS_prctl, PR_SET_CHILD_SUBREAPER, 1L, 0L, 0L, 0L);
    sys_restore_signals(mask);
    errno = error;
    return !error;
}
