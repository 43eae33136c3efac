#include "record/hidden_files.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "record/job.h"
#include "spool/content.h"
#include "spool/moved.h"
#include "spool/names.h"
#include "spool/system.h"

#define SPOOL_FOLDER_SIZE (sizeof(FOLDER_PREFIX) - 1 + 16)
#define INNER_PATH_SIZE (NAME_MAX + sizeof(LIVE_SUFFIX "/" POINTER_NAME))

static bool stat_at(int folder_fd, const char *path, struct stat *status)
{
    return sys_call(SYS_newfstatat, folder_fd, path, status, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool is_of_type(int folder_fd, const char *path, mode_t type)
{
    struct stat status;
    return stat_at(folder_fd, path, &status) && (status.st_mode & S_IFMT) == type;
}

static bool is_held(int folder_fd, const char *path)
{
    int fd = is_of_type(folder_fd, path, S_IFREG) ? sys_open_at(folder_fd, path, O_RDONLY) : -1;

    if (fd < 0)
        return false;

    bool held = sys_is_locked(fd);
    sys_close(fd);
    return held;
}

static const char *inside(char path[INNER_PATH_SIZE], const char *name, size_t length,
                          const char *rest)
{
    stpcpy(mempcpy(path, name, length), rest);
    return path;
}

/* Whether a running job owns the trace whose name is the first `length` bytes of `name`. */
static bool is_running(int folder_fd, const char *name, size_t length)
{
    char path[INNER_PATH_SIZE];

    return is_of_type(folder_fd, inside(path, name, length, LIVE_SUFFIX "/" POINTER_NAME),
                      S_IFREG) &&
           is_held(folder_fd, inside(path, name, length, LIVE_SUFFIX "/" LOCK_NAME));
}

static bool is_spool_name(const char *name)
{
    return starts_with(name, FOLDER_PREFIX) && strlen(name) == SPOOL_FOLDER_SIZE;
}

/* A spool is hidden only outside a .live folder. A program that lists a .live folder has asked for
 * it by name, and means to copy or remove all of it. */
static bool is_spool_elsewhere(int folder_fd, const char *name)
{
    char path[INNER_PATH_SIZE];

    return !is_of_type(folder_fd, POINTER_NAME, S_IFREG) &&
           is_held(folder_fd, inside(path, name, SPOOL_FOLDER_SIZE, "/" JOB_NAME));
}

static bool is_own_folder(int folder_fd)
{
    struct stat listed, own;

    return sys_call(SYS_newfstatat, folder_fd, "", &listed, AT_EMPTY_PATH) == 0 &&
           sys_stat(place_of(&job_link)->folder, &own, 0) && is_same_file(&listed, &own);
}

static const char varying[] = ".0123456789";

/* Whether two names differ only from their first dot or digit on. For example, trace.zst,
 * trace.1.zst and trace.rank3.zst are one series, and so are run7 and run8. */
static bool is_of_series(const char *name, const char *own)
{
    size_t stem = strcspn(own, varying);

    return strncmp(name, own, stem) == 0 && strchr(varying, name[stem]) &&
           (!has_suffix(own, TRACE_EXTENSION) || strstr(name, TRACE_EXTENSION));
}

static bool is_keepers_name(const char *name)
{
    struct spool_job_file *file = (struct spool_job_file *)job_link.job;
    uint64_t pid = atomic_load(&file->keeper_pid), number = 0;

    for (; pid && number <= pid && *name >= '0' && *name <= '9'; name++)
        number = 10 * number + (uint64_t)(*name - '0');
    return pid && number == pid && !*name;
}

static bool is_proc(int folder_fd)
{
    struct statfs system;

    return sys_call(SYS_fstatfs, folder_fd, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

static bool could_be_hidden(const char *name)
{
    return job_link.job && strlen(name) <= NAME_MAX &&
           (has_suffix(name, TRACE_EXTENSION) || has_suffix(name, LIVE_SUFFIX) ||
            is_of_series(name, place_of(&job_link)->name) || is_removed_name(name) ||
            is_spool_name(name) || is_keepers_name(name));
}

/* Whether memtrace could have generated this name of the series. That is so if it ends in a number,
 * a pid or a rank, or has the same letters as the job's own name. Any other file is the user's,
 * such as a copy named trace.best.zst. That must not even be opened, because closing a file drops
 * the process's POSIX locks on it. */
static bool is_generated_name(const char *name, const char *own)
{
    size_t length = strlen(name);

    if (has_suffix(name, TRACE_EXTENSION))
        length -= strlen(TRACE_EXTENSION);

    const char *end = name + length, *tag = memrchr(name, '.', length);
    if (tag) {
        tag += starts_with(tag, ".rank") ? strlen(".rank") : 1;
        if (tag < end && tag + strspn(tag, "0123456789") == end)
            return true;
    }
    for (; (name += strspn(name, varying)) < end; name++, own++) {
        own += strspn(own, varying);
        if (*name != *own)
            return false;
    }
    return true;
}

/* Whether an earlier run of this program wrote the trace whose name is the first `length` bytes of
 * `name`. */
static bool is_of_same_program(int folder_fd, const char *name, size_t length)
{
    char path[INNER_PATH_SIZE];
    uint64_t id;

    return is_generated_name(inside(path, name, length, ""), place_of(&job_link)->name) &&
           is_of_type(folder_fd, path, S_IFREG) && read_job_id(folder_fd, path, &id) &&
           !((id ^ job_link.job->id) & PROGRAM_TAG_MASK);
}

/* A job that is just starting or ending has a .live folder without the file that points at its
 * spool. */
static bool is_live_folder(int folder_fd, const char *name, size_t length)
{
    const char *own = place_of(&job_link)->name;
    char path[INNER_PATH_SIZE];

    if (is_running(folder_fd, name, length))
        return true;
    if (!is_of_series(name, own) || !is_own_folder(folder_fd) ||
        !is_of_type(folder_fd, name, S_IFDIR))
        return false;
    return (strlen(own) == length && starts_with(name, own)) ||
           is_of_same_program(folder_fd, name, length) ||
           (has_suffix(name, TRACE_EXTENSION LIVE_SUFFIX) &&
            !is_of_type(folder_fd, inside(path, name, length, LIVE_SUFFIX "/" POINTER_NAME),
                        S_IFREG));
}

/* A data set may have many thousands of .zst files, and looking for each one's .live folder would
 * be slow on a network file system. So only likely names are checked. */
static bool is_hidden_trace(int folder_fd, const char *name)
{
    const char *own = place_of(&job_link)->name;
    bool is_beside = is_own_folder(folder_fd), is_named = strcmp(name, own) == 0;

    if (!is_beside && !is_named && !starts_with(name, "trace.") &&
        !(is_of_series(name, own) && has_suffix(name, TRACE_EXTENSION)))
        return false;
    if ((is_beside && is_named) || is_running(folder_fd, name, strlen(name)))
        return content_of(folder_fd, name) != CONTENT_OTHER;
    return is_beside && is_of_series(name, own) &&
           is_of_same_program(folder_fd, name, strlen(name));
}

static bool is_hidden(int folder_fd, const char *name)
{
    if (is_removed_name(name) || (is_keepers_name(name) && is_proc(folder_fd)))
        return true;
    if (is_spool_name(name) && is_spool_elsewhere(folder_fd, name))
        return true;
    if (has_suffix(name, LIVE_SUFFIX) &&
        is_live_folder(folder_fd, name, strlen(name) - strlen(LIVE_SUFFIX)))
        return true;
    return is_hidden_trace(folder_fd, name);
}

bool is_hidden_entry(int folder_fd, const char *name)
{
    if (!could_be_hidden(name))
        return false;

    int saved = errno;
    bool hidden = is_hidden(folder_fd, name);
    errno = saved;
    return hidden;
}

bool is_hidden_in(int base_fd, const char *folder, size_t length, const char *name)
{
    if (!length)
        return is_hidden_entry(base_fd, name);
    if (length >= PATH_MAX || !could_be_hidden(name))
        return false;

    char path[length + 1];
    *(char *)mempcpy(path, folder, length) = '\0';

    int saved = errno;
    int fd = sys_open_at(base_fd, path, O_PATH | O_DIRECTORY);
    bool hidden = fd >= 0 && is_hidden(fd, name);
    if (fd >= 0)
        sys_close(fd);
    errno = saved;
    return hidden;
}
