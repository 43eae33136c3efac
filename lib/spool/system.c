#include "spool/system.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <termios.h>
#include <unistd.h>

#include "spool/clock.h"

int sys_open(const char *path, int flags)
{
    return sys_open_at(AT_FDCWD, path, flags | O_NOFOLLOW);
}

int sys_open_at(int folder_fd, const char *path, int flags)
{
    int fd = (int)sys_call(SYS_openat, folder_fd, path, flags | O_CLOEXEC | O_NONBLOCK,
                           S_IRUSR | S_IWUSR);

    if (fd >= 0 && (flags & O_EXCL))
        sys_call(SYS_fchmod, fd, S_IRUSR | S_IWUSR);
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;

    int moved = (int)sys_call(SYS_fcntl, fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    sys_close(fd);
    return moved;
}

void sys_close(int fd)
{
    int saved = errno;

    sys_call(SYS_close, fd);
    errno = saved;
}

bool sys_stat(const char *path, struct stat *status, int flags)
{
    return sys_call(SYS_newfstatat, AT_FDCWD, path, status, flags) == 0;
}

bool sys_fstat(int fd, struct stat *status)
{
    return sys_call(SYS_fstat, fd, status) == 0 ||
           (errno == EFILTERED && sys_call(SYS_newfstatat, fd, "", status, AT_EMPTY_PATH) == 0);
}

bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool sys_make_folder(const char *path)
{
    struct stat status;

    if (sys_call(SYS_mkdirat, AT_FDCWD, path, S_IRWXU) != 0)
        return false;
    if (sys_stat(path, &status, AT_SYMLINK_NOFOLLOW) && (status.st_mode & S_IRWXU) != S_IRWXU)
        sys_call(SYS_fchmodat, AT_FDCWD, path, S_IRWXU);
    return true;
}

size_t sys_read_file(const char *path, void *bytes, size_t size)
{
    int fd = sys_open(path, O_RDONLY);
    size_t done = 0;

    if (fd < 0)
        return 0;
    for (long count; done < size; done += (size_t)count) {
        count = sys_call(SYS_read, fd, (char *)bytes + done, size - done);
        if (count <= 0)
            break;
    }
    sys_close(fd);
    return done;
}

uint64_t sys_limit(int resource)
{
    struct rlimit limit;
    return sys_call(SYS_prlimit64, 0, resource, NULL, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

bool sys_may_write_up_to(uint64_t size)
{
    if (size <= sys_limit(RLIMIT_FSIZE))
        return true;
    errno = EFBIG;
    return false;
}

static bool write_zeros(int fd, uint64_t offset, uint64_t size)
{
    static char zeros[16 << 10];

    for (uint64_t end = offset + size; offset < end;) {
        uint64_t part = end - offset < sizeof(zeros) ? end - offset : sizeof(zeros);
        long count = sys_call(SYS_pwrite64, fd, zeros, part, offset);

        if (count > 0)
            offset += (uint64_t)count;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

bool sys_reserve(int fd, uint64_t offset, uint64_t size)
{
    if (!sys_may_write_up_to(offset + size))
        return false;
    if (sys_call(SYS_fallocate, fd, 0, offset, size) == 0 ||
        (errno != ENOSPC && errno != EDQUOT && write_zeros(fd, offset, size)))
        return true;

    /* Give back what was partly reserved. It may be the last free space on a disk that the program
     * needs. */
    int saved = errno;
    sys_call(SYS_ftruncate, fd, offset);
    errno = saved;
    return false;
}

static void *map(int flags, int fd, uint64_t offset, size_t size)
{
    long address = sys_call(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, flags, fd, offset);
    return address == -1 ? NULL : (void *)address; // NOLINT(performance-no-int-to-ptr)
}

void *sys_map_file(int fd, uint64_t offset, size_t size)
{
    return map(MAP_SHARED, fd, offset, size);
}

void *sys_map_memory(size_t size)
{
    return map(MAP_PRIVATE | MAP_ANONYMOUS, -1, 0, size);
}

void sys_unmap(void *memory, size_t size)
{
    sys_call(SYS_munmap, memory, size);
}

bool sys_lock(int fd)
{
    return sys_call(SYS_flock, fd, LOCK_EX | LOCK_NB) == 0;
}

bool sys_is_locked(int fd)
{
    if (sys_call(SYS_flock, fd, LOCK_SH | LOCK_NB) != 0)
        return errno == EWOULDBLOCK;
    sys_call(SYS_flock, fd, LOCK_UN);
    return false;
}

static struct timespec to_timespec(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)};
}

void sys_futex_wait(_Atomic uint32_t *word, uint32_t seen, uint64_t timeout_ns)
{
    struct timespec timeout = to_timespec(timeout_ns);
    sys_call(SYS_futex, word, FUTEX_WAIT, seen, &timeout, NULL, 0);
}

void sys_futex_wake(_Atomic uint32_t *word)
{
    sys_call(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void sys_sleep(uint64_t ns)
{
    struct timespec time = to_timespec(ns);
    sys_call(SYS_nanosleep, &time, NULL);
}

uint64_t sys_block_signals(uint64_t signals)
{
    uint64_t mask = SIGNALS_NOT_BLOCKED;

    sys_begin_calls();
    sys_call(SYS_rt_sigprocmask, SIG_BLOCK, &signals, &mask, sizeof(mask));
    return mask;
}

void sys_restore_signals(uint64_t mask)
{
    if (mask != SIGNALS_NOT_BLOCKED)
        sys_call(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));
    sys_end_calls();
}

uint32_t sys_getpid(void)
{
    static _Atomic uint32_t last;
    long pid = sys_call(SYS_getpid);

    if (pid <= 0)
        return atomic_load_explicit(&last, memory_order_relaxed);
    atomic_store_explicit(&last, (uint32_t)pid, memory_order_relaxed);
    return (uint32_t)pid;
}

uint32_t sys_geteuid(void)
{
    return (uint32_t)sys_call(SYS_geteuid);
}

bool sys_is_terminal(int fd)
{
    struct termios settings;

    return sys_call(SYS_ioctl, fd, TCGETS, &settings) == 0;
}

uint32_t sys_gettid(void)
{
    return (uint32_t)sys_call(SYS_gettid);
}

/* Older releases of gVisor invent a new inode number for each stat(). If two calls disagree, the
 * whole sandbox counts as one namespace. */
uint64_t sys_pid_namespace(void)
{
    uint64_t numbers[2];
    struct stat status;

    for (int look = 0; look < 2; look++)
        numbers[look] = sys_stat("/proc/self/ns/pid", &status, 0) ? status.st_ino : 0;
    return numbers[0] == numbers[1] ? numbers[0] : 1;
}
