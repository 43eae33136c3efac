#include "spool/moved.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

#include "spool/system.h"

#define PROC_PATH_SIZE 64

/* This may run on a small stack, and snprintf() needs a large one. */
static char *put_number(char *at, uint32_t number)
{
    char *end = at + 1;

    for (uint32_t rest = number / 10; rest; rest /= 10)
        end++;
    *end = '\0';
    for (char *digit = end; digit > at; number /= 10)
        *--digit = (char)('0' + number % 10);
    return end;
}

/* Returns the end of the path. */
static char *name_descriptor(char path[PROC_PATH_SIZE], uint32_t pid, uint32_t fd)
{
    return put_number(stpcpy(put_number(stpcpy(path, "/proc/"), pid), "/fd/"), fd);
}

/* The pid may have been reused, or may mean another process in this namespace. So this checks that
 * the process has the job's file open. */
static bool is_collector(uint32_t pid, uint64_t inode)
{
    char path[PROC_PATH_SIZE];
    struct stat status;

    name_descriptor(path, pid, JOB_LOCK_FD);

    bool is_it = sys_stat(path, &status, 0) && S_ISREG(status.st_mode) && status.st_ino == inode;
    errno = ENOENT;
    return is_it;
}

static int open_descriptor(uint32_t pid, uint32_t fd)
{
    char path[PROC_PATH_SIZE];

    name_descriptor(path, pid, fd);
    return sys_open_at(AT_FDCWD, path, O_RDWR);
}

int open_moved_job(uint32_t collector_pid, uint64_t inode)
{
    return is_collector(collector_pid, inode) ? open_descriptor(collector_pid, JOB_LOCK_FD) : -1;
}

static bool is_with_collector(const struct job_place *place)
{
    return (errno == ENOENT || errno == ENOTDIR) &&
           is_collector(atomic_load(&place->collector_pid), place->job_inode);
}

int create_process_file(const struct job_link *link, const char *path)
{
    const struct job_place *place = place_of(link);
    const int flags = O_RDWR | O_CREAT | O_EXCL;
    char moved[PROC_PATH_SIZE];
    int fd = sys_open(path, flags);

    if (fd >= 0 || !is_with_collector(place))
        return fd;
    stpcpy(name_descriptor(moved, atomic_load(&place->collector_pid), SPOOL_FOLDER_FD),
           strrchr(path, '/'));
    fd = sys_open(moved, flags);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    ask_collector(link, REQUEST_SPOOL_FOLDER);
    return sys_open(moved, flags);
}

int reopen_process_file(const struct job_link *link, const char *path,
                        const struct spool_process *header)
{
    const struct job_place *place = place_of(link);
    uint32_t held_as = atomic_load(&header->collector_fd);
    int fd = sys_open(path, O_RDWR);

    if (fd >= 0 || !held_as || !is_with_collector(place))
        return fd;
    return open_descriptor(atomic_load(&place->collector_pid), held_as);
}

void ask_collector(const struct job_link *link, enum place_request request)
{
    struct collector_wait waiting = {.max_silence_ns = 5 * NS_PER_SECOND,
                                     .max_ns = 30 * NS_PER_SECOND};

    atomic_fetch_or(&place_of(link)->requests, request);
    flush_collector(link, &waiting);
}
