#include "collect/folders.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/memory.h"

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
    }
    if (live >= 0)
        close(live);
    return spool;
}

static int open_parent(const char *path)
{
    char *parent = must_format("%.*s.", (int)(basename(path) - path), path);
    int fd = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);

    free(parent);
    return fd;
}

bool job_folders_open(struct job_folders *folders, const char *spool, const char *trace)
{
    *folders = (struct job_folders){
        .beside_trace = open_parent(trace),
        .beside_spool = open_parent(spool),
        .live_name = must_format("%s" LIVE_SUFFIX, basename(trace)),
        .spool_name = must_strdup(basename(spool)),
    };
    folders->live = open_folder(folders->beside_trace, folders->live_name);
    folders->spool = open_folder(folders->beside_spool, folders->spool_name);
    folders->listing =
        folders->live < 0 || folders->spool < 0 ? NULL : open_listing(folders->spool);
    return folders->listing;
}

/* The pointer goes first, so that a kill here leaves no half spool to be recovered. The lock goes
 * last, since the next job may take the name from then on. */
void job_folders_remove(const struct job_folders *folders)
{
    unlinkat(folders->live, POINTER_NAME, 0);
    rewinddir(folders->listing);
    for (const struct dirent *entry; (entry = readdir(folders->listing));)
        unlinkat(folders->spool, entry->d_name, 0);
    unlinkat(folders->beside_spool, folders->spool_name, AT_REMOVEDIR);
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
