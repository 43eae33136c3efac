#include "record/output_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/amounts.h"
#include "record/hidden_files.h"
#include "record/job.h"
#include "spool/moved.h"
#include "spool/names.h"
#include "spool/system.h"

/* Returns false if the listing or a visit fails. */
static bool visit_entries(int folder_fd, bool (*visit)(int folder_fd, const char *name, int to_fd),
                          int to_fd)
{
    _Alignas(struct dirent64) char entries[sizeof(struct dirent64)];
    int fd = sys_open_at(folder_fd, ".", O_RDONLY | O_DIRECTORY);
    bool goes_on = true;
    long size = -1;

    if (fd < 0)
        return false;
    while (goes_on && (size = sys_call(SYS_getdents64, fd, entries, sizeof(entries))) > 0) {
        for (const char *at = entries; goes_on && at < entries + size;) {
            const struct dirent64 *entry = (const struct dirent64 *)at;

            goes_on = strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0 ||
                      visit(folder_fd, entry->d_name, to_fd);
            at += entry->d_reclen;
        }
    }
    sys_close(fd);
    return size == 0;
}

static bool is_hidden(int folder_fd, const char *name, int to_fd)
{
    (void)to_fd;
    return is_hidden_entry(folder_fd, name);
}

static bool move_entry_to(int folder_fd, const char *name, int to_fd)
{
    return sys_call(SYS_renameat, folder_fd, name, to_fd, name) == 0;
}

/* An overlay file system cannot rename a folder that comes from the container's image. So this
 * moves the entries to a new folder, and removes the old one. */
static bool rename_by_entries(int folder_fd, int base_fd, const char *path, const char *removed)
{
    if (sys_call(SYS_mkdirat, base_fd, removed, S_IRWXU) != 0)
        return false;

    int to_fd = sys_open_at(base_fd, removed, O_PATH | O_DIRECTORY | O_NOFOLLOW);
    bool is_renamed = to_fd >= 0 && visit_entries(folder_fd, move_entry_to, to_fd) &&
                      sys_call(SYS_unlinkat, base_fd, path, AT_REMOVEDIR) == 0;

    if (!is_renamed) {
        visit_entries(to_fd, move_entry_to, folder_fd);
        sys_call(SYS_unlinkat, base_fd, removed, AT_REMOVEDIR);
    }
    if (to_fd >= 0)
        sys_close(to_fd);
    return is_renamed;
}

static bool rename_as_removed(int folder_fd, int base_fd, const char *path)
{
    size_t end = strlen(path);

    while (end > 1 && path[end - 1] == '/')
        end--;

    const char *slash = memrchr(path, '/', end);
    size_t start = slash ? (size_t)(slash + 1 - path) : 0;
    size_t kept = least_of(end, start + NAME_MAX - REMOVED_TAIL_SIZE);
    char removed[kept + REMOVED_TAIL_SIZE + 1];
    char *at = stpcpy(mempcpy(removed, path, kept), REMOVED_MARK);
    uint64_t bits = system_ns();

    for (int i = 0; i < REMOVED_DIGITS; i++, bits >>= 4)
        *at++ = "0123456789abcdef"[bits % 16];
    stpcpy(at, REMOVED_SUFFIX);
    return sys_call(SYS_renameat, base_fd, path, base_fd, removed) == 0 ||
           (errno == EXDEV && rename_by_entries(folder_fd, base_fd, path, removed));
}

bool set_folder_aside(int base_fd, const char *path)
{
    int saved = errno;
    int fd = job_link.job ? sys_open_at(base_fd, path, O_PATH | O_DIRECTORY | O_NOFOLLOW) : -1;
    bool is_aside =
        fd >= 0 && visit_entries(fd, is_hidden, -1) && rename_as_removed(fd, base_fd, path);

    if (fd >= 0)
        sys_close(fd);
    errno = saved;
    return is_aside;
}

void follow_output_folder(void)
{
    struct job_place *place = job_link.job ? place_of(&job_link) : NULL;
    struct stat folder;
    int saved = errno;

    if (place && sys_stat(place->folder, &folder, 0) && S_ISDIR(folder.st_mode) &&
        atomic_exchange(&place->folder_inode, folder.st_ino) != folder.st_ino)
        ask_collector(&job_link, REQUEST_TRACE_BACK);
    errno = saved;
}

static bool is_open_job(const struct spool_job *job)
{
    return job && !(atomic_load(&job->joined) & JOB_CLOSED) && !atomic_load(&job->complained);
}

static bool has_unopened_files(const struct spool_job *job)
{
    return atomic_load(&job->members) + atomic_load(&job->unrecorded) < atomic_load(&job->joined);
}

static void flush(void)
{
    struct collector_wait waiting = {.max_silence_ns = 2 * NS_PER_SECOND,
                                     .max_ns = 5 * NS_PER_SECOND};
    int saved = errno;

    flush_collector(&job_link, &waiting);
    errno = saved;
}

void before_deleting(const char *path)
{
    if (is_open_job(job_link.job) && has_unopened_files(job_link.job) &&
        starts_with(basename(path), PROCESS_PREFIX))
        flush();
}

void before_starting(char *const environment[])
{
    for (size_t i = 0; environment && environment[i]; i++) {
        if (starts_with(environment[i], "LD_PRELOAD="))
            return;
    }
    if (!is_open_job(job_link.job))
        return;

    _Atomic uint64_t *flushed_ns = &place_of(&job_link)->flushed_ns;
    if (has_unopened_files(job_link.job) || system_ns() - *flushed_ns > NS_PER_SECOND / 2) {
        flush();
        *flushed_ns = system_ns();
    }
}
