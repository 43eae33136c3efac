#include "collect/folders.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/memory.h"
#include "collect/places.h"
#include "spool/names.h"
#include "spool/system.h"

static int open_folder(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

DIR *open_listing(int folder_fd)
{
    int fd = open_folder(folder_fd, ".");
    return fd < 0 ? NULL : fdopendir(fd);
}

struct spool_job *map_spool_job(int job_fd, bool writable)
{
    if (file_size(job_fd) < sizeof(struct spool_job))
        return NULL;

    struct spool_job *job =
        mmap(NULL, sizeof(*job), PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, job_fd, 0);
    if (job == MAP_FAILED)
        return NULL;
    if (job->magic == SPOOL_MAGIC && job->version >= OLDEST_SPOOL_VERSION &&
        job->version <= SPOOL_VERSION)
        return job;
    unmap_spool_job(job);
    return NULL;
}

uint64_t read_spool_version(int job_fd)
{
    uint64_t words[2];

    return read_at(job_fd, words, sizeof(words), 0) == sizeof(words) && words[0] == SPOOL_MAGIC
               ? words[1]
               : 0;
}

void unmap_spool_job(struct spool_job *job)
{
    munmap(job, sizeof(*job));
}

static char *read_pointer(int live)
{
    char text[PATH_MAX + 1];
    int fd = openat(live, POINTER_NAME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return NULL;

    size_t size = read_at(fd, text, sizeof(text), 0);
    close(fd);
    return size > 1 ? must_format("%.*s", (int)size - 1, text) : NULL;
}

int open_spool_folder(const char *trace, char **place)
{
    char *target = realpath(trace, NULL); /* it may be a link, such as latest.zst */
    char *path = must_format("%s" LIVE_SUFFIX, target ? target : trace);
    int live = open_folder(AT_FDCWD, path), spool = -1;

    free(target);

    free(path);
    *place = live < 0 ? NULL : read_pointer(live);
    if (*place) {
        /* A spool from another place or machine may have been copied into the .live folder. */
        spool = open_folder(live, basename(*place));
        if (spool < 0)
            spool = open_folder(live, *place);

        char *moved = spool < 0 && **place == '/' ? find_in_removed_folders(*place) : NULL;
        if (moved)
            spool = open_folder(AT_FDCWD, moved);
        free(moved);
    }
    if (live >= 0)
        close(live);
    return spool;
}

int open_parent(const char *path)
{
    char *parent = must_format("%.*s.", (int)(basename(path) - path), path);
    int fd = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);

    free(parent);
    return fd;
}

/* Moves the open file to the descriptor `number`. Returns that, or -1. */
static int renumber(int fd, int number)
{
    if (fd < 0 || fd == number)
        return fd;

    int result = dup3(fd, number, O_CLOEXEC);
    sys_close(fd);
    return result;
}

bool job_folders_open(struct job_folders *folders, const char *spool, const char *trace)
{
    int spool_fd = renumber(open_folder(AT_FDCWD, spool), SPOOL_FOLDER_FD);

    *folders = (struct job_folders){
        .spool = spool_fd,
        .beside_trace = open_parent(trace),
        .beside_spool = open_parent(spool),
        .live_name = must_format("%s" LIVE_SUFFIX, basename(trace)),
        .spool_name = must_strdup(basename(spool)),
    };
    folders->live = folders->beside_trace < 0 || folders->beside_spool < 0
                        ? -1
                        : open_folder(folders->beside_trace, folders->live_name);
    folders->listing =
        folders->live < 0 || folders->spool < 0 ? NULL : open_listing(folders->spool);
    return folders->listing;
}

/* Returns false and leaves errno on an error. It is an error if the file exists. */
static bool create_line(int folder_fd, const char *name, const char *text)
{
    int fd = sys_open_at(folder_fd, name, O_WRONLY | O_CREAT | O_EXCL);
    bool written = fd >= 0 && dprintf(fd, "%s\n", text) > 0;

    if (fd >= 0)
        sys_close(fd);
    return written;
}

static bool write_pointer(const struct job_folders *folders)
{
    bool is_outside = !is_named(folders->spool, folders->live, folders->spool_name) &&
                      !is_deleted(folders->spool);
    char *path = is_outside ? path_of(folders->spool) : NULL;

    unlinkat(folders->live, POINTER_NAME, 0);

    bool written = create_line(folders->live, POINTER_NAME, path ? path : folders->spool_name);
    free(path);
    return written;
}

void job_folders_follow_spool(const struct job_folders *folders)
{
    if (is_named(folders->spool, folders->live, folders->spool_name) || is_deleted(folders->spool))
        return;

    char *place = read_pointer(folders->live);
    if (place && !is_named(folders->spool, folders->live, place))
        write_pointer(folders);
    free(place);
}

static void follow_entry(int entry_fd, int parent_fd)
{
    char *path = has_lost_name(parent_fd) ? path_of(entry_fd) : NULL;
    int parent = path ? open_parent(path) : -1;

    free(path);
    if (parent >= 0 && is_removed_folder(parent))
        renumber(parent, parent_fd);
    else if (parent >= 0)
        close(parent);
}

void job_folders_follow_removal(const struct job_folders *folders)
{
    follow_entry(folders->live, folders->beside_trace);
    follow_entry(folders->spool, folders->beside_spool);
}

/* The lock file must hold the pid of a running process (record/trace_name.c), so the collector
 * writes its own. */
static bool renew_lock(const struct job_folders *folders)
{
    int fd = sys_open_at(folders->live, LOCK_NAME, O_RDWR | O_CREAT | O_EXCL);

    if (fd < 0)
        return false;
    sys_lock(fd);
    dprintf(fd, "%d\n", getpid());
    return renumber(fd, NAME_LOCK_FD) >= 0;
}

static bool move_or_make_live(struct job_folders *folders, int folder_fd, const char *live_name)
{
    if (is_named(folders->live, folder_fd, live_name))
        return true;
    if (is_named(folders->live, folders->beside_trace, folders->live_name))
        return move_entry(folders->beside_trace, folders->live_name, folder_fd, live_name);
    return mkdirat(folder_fd, live_name, S_IRWXU) == 0 &&
           renumber(open_folder(folder_fd, live_name), folders->live) >= 0;
}

bool job_folders_bring_live(struct job_folders *folders, int folder_fd, const char *name)
{
    char *live_name = must_format("%s" LIVE_SUFFIX, name);

    if (!move_or_make_live(folders, folder_fd, live_name)) {
        free(live_name);
        return false;
    }
    free(folders->live_name);
    folders->live_name = live_name;
    create_line(folders->live, IGNORE_NAME, IGNORE_ALL);
    return (is_named(NAME_LOCK_FD, folders->live, LOCK_NAME) || renew_lock(folders)) &&
           (name_exists(folders->live, POINTER_NAME) || write_pointer(folders));
}

static bool make_spool_in(struct job_folders *folders, const char *place)
{
    int parent = place ? open(place, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    bool is_made = parent >= 0 && mkdirat(parent, folders->spool_name, S_IRWXU) == 0;
    int spool = is_made ? open_folder(parent, folders->spool_name) : -1;
    DIR *listing = spool < 0 ? NULL : open_listing(spool);

    if (!listing) {
        if (spool >= 0)
            close(spool);
        if (is_made)
            unlinkat(parent, folders->spool_name, AT_REMOVEDIR);
        if (parent >= 0)
            close(parent);
        return false;
    }
    renumber(spool, folders->spool);
    renumber(parent, folders->beside_spool);
    closedir(folders->listing);
    folders->listing = listing;
    return true;
}

/* The new spool goes in a temporary folder, because the program may still be removing the old one's
 * parent. It need not outlive a container: without the files that were deleted, no report could
 * recover it anyway. */
void job_folders_renew_spool(struct job_folders *folders)
{
    const char *const places[] = {"/tmp", "/dev/shm", getenv("TMPDIR")};

    if (create_line(folders->spool, IGNORE_NAME, IGNORE_ALL) || errno != ENOENT)
        return;
    for (size_t i = 0; i < COUNT_OF(places) && !make_spool_in(folders, places[i]); i++)
        continue;
}

/* The pointer file is removed first, so that a kill here does not leave half a spool for a report
 * to recover. The lock is removed last, because the next job may take the name from then on. */
void job_folders_remove(const struct job_folders *folders)
{
    unlinkat(folders->live, POINTER_NAME, 0);
    rewinddir(folders->listing);
    for (const struct dirent *entry; (entry = readdir(folders->listing));)
        unlinkat(folders->spool, entry->d_name, 0);
    unlinkat(folders->beside_spool, folders->spool_name, AT_REMOVEDIR);
    unlinkat(folders->live, IGNORE_NAME, 0);
    unlinkat(folders->live, LOCK_NAME, 0);
    unlinkat(folders->beside_trace, folders->live_name, AT_REMOVEDIR);
}

void job_folders_close(struct job_folders *folders)
{
    const int fds[] = {folders->beside_trace, folders->live, folders->beside_spool, folders->spool};

    for (size_t i = 0; i < COUNT_OF(fds); i++) {
        if (fds[i] >= 0)
            close(fds[i]);
    }
    if (folders->listing)
        closedir(folders->listing);
    free(folders->live_name);
    free(folders->spool_name);
}
