#include "record/trace_name.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/quantity.h"
#include "record/path.h"
#include "record/settings.h"
#include "spool/content.h"
#include "spool/layout.h"
#include "spool/names.h"
#include "spool/system.h"

/* How long to wait for a job whose first process has ended to release its name. */
#define HANDOVER_NS (2 * NS_PER_SECOND)
#define HANDOVER_SLEEP_NS (2 * NS_PER_MS)
#define MAX_ATTEMPTS 100

enum claim {
    CLAIMED,
    TAKEN,
    TRY_AGAIN,
    FAILED,
};

/* A process claims only one name, so the buffers can be static, which saves stack. */
static char scratch[PATH_MAX];

static bool exists(const char *path)
{
    struct stat status;
    return sys_stat(path, &status, AT_SYMLINK_NOFOLLOW);
}

/* "trace.zst" and "7" give "trace.7.zst". */
static bool insert_tag(char result[PATH_MAX], const char *path, const char *tag)
{
    const char *extension = has_suffix(path, TRACE_EXTENSION) ? TRACE_EXTENSION : "";
    return format_path(result, "%.*s.%s%s", (int)(strlen(path) - strlen(extension)), path, tag,
                       extension);
}

static bool expand(char path[PATH_MAX], const char *pattern, const char *host, int64_t rank)
{
    size_t length = 0;

    for (const char *at = pattern; *at && length < PATH_MAX; at++) {
        char *end = scratch + length;
        size_t room = PATH_MAX - length;
        int field = *at == '%' ? *++at : 0;

        if (field == 'h')
            length += (size_t)snprintf(end, room, "%s", host);
        else if (field == 'p')
            length += (size_t)snprintf(end, room, "%u", sys_getpid());
        else if (field == 'r')
            length += (size_t)snprintf(end, room, "%lld", rank < 0 ? 0 : (long long)rank);
        else
            length += (size_t)snprintf(end, room, "%c", *at);
    }
    errno = ENAMETOOLONG;
    return length < PATH_MAX && absolute_path(path, scratch);
}

static const char *separator_after(const char *folder)
{
    const char *slash = strrchr(folder, '/');

    return slash && !slash[1] ? "" : "/";
}

/* If the path is a folder, the trace gets its default name inside it. Anything else that is not a
 * regular file, such as /dev/null or /dev/stdout, is rejected: it must not be renamed, and the
 * collector could not seek in it. */
static bool choose_path(char path[PATH_MAX], const char *host, int64_t rank)
{
    static char inside[PATH_MAX];
    const char *usual = rank < 0 ? "trace" TRACE_EXTENSION : "trace.rank%r" TRACE_EXTENSION;
    struct stat status;

    if (!expand(path, settings.output ? settings.output : usual, host, rank))
        return false;
    if (is_planted_link(path))
        return true; /* it will be moved aside, like an earlier trace */
    if (settings.output && sys_stat(path, &status, 0) && S_ISDIR(status.st_mode) &&
        !(format_path(inside, "%s%s%s", settings.output, separator_after(settings.output), usual) &&
          expand(path, inside, host, rank)))
        return false;
    if (!sys_stat(path, &status, 0))
        return true;

    long length = sys_call(SYS_readlinkat, AT_FDCWD, path, scratch, sizeof(scratch));
    bool is_descriptor = length > 6 && memcmp(scratch, "/proc/", 6) == 0;
    errno = S_ISDIR(status.st_mode) ? EISDIR : ESPIPE;
    return S_ISREG(status.st_mode) && !is_descriptor;
}

static bool rename_without_replacing(const char *from, const char *to)
{
    if (sys_call(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
        return true;
    /* Network file systems lack the flag. The caller has seen that the new name is free. */
    return (errno == EINVAL || errno == ENOSYS) &&
           sys_call(SYS_renameat, AT_FDCWD, from, AT_FDCWD, to) == 0;
}

static bool move_aside(struct trace_name *name, bool with_spool)
{
    for (unsigned number = 1;; number++) {
        char tag[16];

        snprintf(tag, sizeof(tag), "%u", number);
        if (!insert_tag(name->moved_to, name->path, tag) ||
            !format_path(scratch, "%s" LIVE_SUFFIX, name->moved_to))
            return false;
        if (exists(name->moved_to) || exists(scratch))
            continue;
        if (rename_without_replacing(name->path, name->moved_to) || errno == ENOENT)
            return !with_spool || rename_without_replacing(name->live, scratch);
        if (errno != EEXIST)
            return false;
    }
}

/* The lock file holds the pid of its job's first process. */
static bool holder_is_running(const char *lock_path)
{
    char text[24] = "";
    uint64_t pid;

    sys_read_file(lock_path, text, sizeof(text) - 1);
    text[strcspn(text, "\n")] = '\0';
    return parse_count(text, &pid) && (sys_call(SYS_kill, pid, 0) == 0 || errno != ESRCH);
}

static bool still_names(const char *path, int fd)
{
    struct stat named, opened;

    return sys_stat(path, &named, AT_SYMLINK_NOFOLLOW) && sys_fstat(fd, &opened) &&
           is_same_file(&named, &opened);
}

/* The pid is written into the lock file, so that must not be a hard link to some other file. */
static bool has_one_name(int fd)
{
    struct stat status;
    return sys_fstat(fd, &status) && S_ISREG(status.st_mode) && status.st_nlink <= 1;
}

/* Whoever holds the lock owns the folder, and with it the name. */
static enum claim lock_folder(struct trace_name *name, bool *holder_is_ending)
{
    struct stat status;
    bool created = sys_make_folder(name->live);

    if (!created && errno != EEXIST)
        return FAILED;
    if (!sys_stat(name->live, &status, AT_SYMLINK_NOFOLLOW))
        return TRY_AGAIN;
    if (!S_ISDIR(status.st_mode) || (!created && status.st_uid != sys_geteuid()))
        return TAKEN;
    if (!created && (status.st_mode & (S_IRWXG | S_IRWXO)))
        sys_call(SYS_fchmodat, AT_FDCWD, name->live, S_IRWXU);
    if (!format_path(scratch, "%s/" LOCK_NAME, name->live))
        return FAILED;
    name->lock_fd = sys_open(scratch, O_RDWR | O_CREAT);
    if (name->lock_fd < 0)
        return errno == ENOENT ? TRY_AGAIN : created ? FAILED : TAKEN;
    if (!has_one_name(name->lock_fd))
        return TAKEN;
    sys_call(SYS_fchmod, name->lock_fd, S_IRUSR | S_IWUSR);

    /* On a file system without locks, the process that created the folder owns the name. */
    if (!sys_lock(name->lock_fd) && (errno == EWOULDBLOCK || !created)) {
        *holder_is_ending = errno == EWOULDBLOCK && !holder_is_running(scratch);
        return TAKEN;
    }
    return still_names(scratch, name->lock_fd) ? CLAIMED : TRY_AGAIN;
}

static enum claim clear_the_way(struct trace_name *name, bool may_move)
{
    if (!format_path(scratch, "%s/" POINTER_NAME, name->live))
        return FAILED;

    bool has_spool = exists(scratch);
    if (!has_spool && !exists(name->path))
        return CLAIMED;

    enum file_content content =
        is_planted_link(name->path) ? CONTENT_UNKNOWN : content_of(AT_FDCWD, name->path);
    bool is_other = is_users_file(name->path, content);
    if (is_other && !name->displaced)
        memcpy(name->other_file, name->path, sizeof(name->other_file));
    if (may_move && !is_other && move_aside(name, has_spool)) {
        name->moved_no_trace =
            content != CONTENT_TRACE && !has_spool && !has_suffix(name->path, TRACE_EXTENSION);
        return has_spool ? TRY_AGAIN : CLAIMED;
    }
    name->moved_to[0] = '\0';
    if (!has_spool)
        trace_name_release(name);
    return TAKEN;
}

static enum claim claim_path(struct trace_name *name, bool may_move)
{
    uint64_t deadline = system_ns() + HANDOVER_NS;

    if (!format_path(name->live, "%s" LIVE_SUFFIX, name->path))
        return FAILED;
    for (int attempts = 0; attempts < MAX_ATTEMPTS;) {
        bool holder_is_ending = false;

        name->lock_fd = -1;

        enum claim claim = lock_folder(name, &holder_is_ending);
        if (claim == CLAIMED)
            claim = clear_the_way(name, may_move);
        if (claim != CLAIMED && name->lock_fd >= 0)
            sys_close(name->lock_fd);
        if (holder_is_ending && may_move && system_ns() < deadline)
            sys_sleep(HANDOVER_SLEEP_NS);
        else if (claim == TRY_AGAIN)
            attempts++;
        else
            return claim;
    }
    return TAKEN;
}

bool trace_name_claim(struct trace_name *name, const char *host, int64_t rank, bool is_late)
{
    static char wanted[PATH_MAX];

    if (!choose_path(name->path, host, rank))
        return false;
    memcpy(wanted, name->path, sizeof(wanted));

    enum claim claim = claim_path(name, !is_late);
    /* In containers, another job can even have the same host name and pid, so a number may be
     * added. */
    for (unsigned attempt = 1; claim == TAKEN && attempt <= MAX_ATTEMPTS; attempt++) {
        char tag[128];
        int length = snprintf(tag, sizeof(tag), "%.80s.%u", host, sys_getpid());

        if (attempt > 1)
            snprintf(tag + length, sizeof(tag) - (size_t)length, ".%u", attempt);
        name->displaced = true;
        claim = insert_tag(name->path, wanted, tag) ? claim_path(name, false) : FAILED;
    }
    if (claim == TAKEN)
        errno = EBUSY;
    if (claim != CLAIMED)
        return false;

    int length = snprintf(scratch, sizeof(scratch), "%u\n", sys_getpid());
    if (sys_may_write_up_to((uint64_t)length))
        sys_call(SYS_pwrite64, name->lock_fd, scratch, length, 0);
    return true;
}

void trace_name_release(struct trace_name *name)
{
    static const char *const files[] = {POINTER_NAME, IGNORE_NAME, LOCK_NAME};

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (format_path(scratch, "%s/%s", name->live, files[i]))
            sys_call(SYS_unlinkat, AT_FDCWD, scratch, 0);
    }
    sys_call(SYS_unlinkat, AT_FDCWD, name->live, AT_REMOVEDIR);
}
