#include "base/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "base/affixes.h"
#include "base/files.h"
#include "base/memory.h"

#define MAX_LINKS 40
#define MAX_TEMPORARY_NAMES 100

static ARRAY(struct stat) protected_files;

void output_protect(const char *path)
{
    struct stat status;

    if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
        ARRAY_PUSH(protected_files, status);
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool begins_with_frame(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    uint32_t magic = 0;

    if (fd < 0)
        return false;
    read_at(fd, &magic, sizeof(magic), 0);
    close(fd);
    return magic == ZSTD_MAGICNUMBER ||
           (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

/* A trace is recognised by its content or by its spool folder, which may be all that a killed job
 * left. */
static bool is_trace(const char *path)
{
    char *spool = must_format("%s.live/", path);
    bool found = access(spool, F_OK) == 0;
    struct stat status;

    free(spool);
    if (found || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return found;
    for (size_t i = 0; i < protected_files.count; i++)
        found |= is_same_file(&protected_files.items[i], &status);
    return found || begins_with_frame(path);
}

bool names_standard_output(const char *path)
{
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0 ||
           strcmp(path, "/dev/fd/1") == 0;
}

/* Returns the descriptor of the standard stream that the path names, or -1. */
static int standard_stream_at(const char *path)
{
    struct stat named, stream;

    if (strcmp(path, "-") == 0)
        return STDOUT_FILENO;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        if (stat(path, &named) == 0 && fstat(fd, &stream) == 0 && is_same_file(&named, &stream))
            return fd;
    }
    return -1;
}

static char *beside(const char *path, const char *name)
{
    const char *slash = strrchr(path, '/');

    return must_format("%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name);
}

/* Unlike realpath(), this also follows a link to a file that does not exist yet. */
static char *follow_links(const char *path)
{
    char *at = must_strdup(path), link[PATH_MAX];

    for (int links = 0; links < MAX_LINKS; links++) {
        ssize_t length = readlink(at, link, sizeof(link) - 1);
        if (length < 0)
            break;
        link[length] = '\0';
        char *next = link[0] == '/' ? must_strdup(link) : beside(at, link);
        free(at);
        at = next;
    }
    return at;
}

/* Gives the temporary file an unused name. If no file is open yet, it creates one under that
 * name. */
static bool name_temporary(struct output_file *file)
{
    char name[64], unnamed[64];

    snprintf(unnamed, sizeof(unnamed), "/proc/self/fd/%d", file->fd);
    for (int attempt = 0; attempt < MAX_TEMPORARY_NAMES; attempt++) {
        snprintf(name, sizeof(name), ".memtrace-%d-%d.tmp", getpid(), attempt);
        char *path = beside(file->target, name);
        int result = file->fd >= 0 ? linkat(AT_FDCWD, unnamed, AT_FDCWD, path, AT_SYMLINK_FOLLOW)
                                   : open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (result >= 0) {
            file->fd = file->fd >= 0 ? file->fd : result;
            file->temporary_name = path;
            return true;
        }
        free(path);
        if (errno != EEXIST)
            break;
    }
    return false;
}

/* Prefers a temporary file without a name, which vanishes if the tool is killed. Not every file
 * system supports those. */
static bool open_temporary(struct output_file *file)
{
    char *folder = beside(file->target, ".");

    if (access("/proc/self/fd", F_OK) == 0)
        file->fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    free(folder);
    return file->fd >= 0 || name_temporary(file);
}

/* Returns false and sets errno on an error. */
static bool open_descriptor(struct output_file *file)
{
    int standard = standard_stream_at(file->path);
    struct stat old;

    if (standard >= 0) {
        fflush(stdout);
        file->fd = fcntl(standard, F_DUPFD_CLOEXEC, 0);
        return file->fd >= 0;
    }
    bool exists = stat(file->path, &old) == 0;
    if (exists ? access(file->path, W_OK) != 0 : errno != ENOENT || !*file->path)
        return false;
    if (exists && (!S_ISREG(old.st_mode) || starts_with(file->path, "/dev/fd/"))) {
        file->fd = open(file->path, O_WRONLY | O_APPEND | O_CLOEXEC);
        return file->fd >= 0;
    }
    file->target = follow_links(file->path);
    if (!open_temporary(file))
        return false;
    if (exists)
        fchmod(file->fd, old.st_mode & ACCESSPERMS);
    return true;
}

static ssize_t write_all(void *cookie, const char *bytes, size_t size)
{
    struct output_file *file = cookie;

    for (size_t done = 0; done < size && !file->error;) {
        ssize_t count = write(file->fd, bytes + done, size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            file->error = errno;
    }
    return file->error ? 0 : (ssize_t)size;
}

static char *give_up(struct output_file *file, const char *cause)
{
    bool is_standard = strcmp(file->path, "-") == 0;
    char *message =
        must_format("cannot write %s: %s", is_standard ? "to standard output" : file->path, cause);

    output_discard(file);
    return message;
}

char *output_open(struct output_file *file, const char *path)
{
    *file = (struct output_file){.fd = -1, .path = must_strdup(path)};
    if (is_trace(path))
        return give_up(file, "it is a trace, which would be overwritten. Choose another name");
    if (!open_descriptor(file))
        return give_up(file, strerror(errno));
    /* Under `ulimit -f`, report the failed write instead of dying of the signal. */
    signal(SIGXFSZ, SIG_IGN);
    file->stream = fopencookie(file, "w", (cookie_io_functions_t){.write = write_all});
    if (!file->stream)
        out_of_memory();
    return NULL;
}

char *output_finish(struct output_file *file)
{
    fflush(file->stream);
    if (file->error)
        return give_up(file, strerror(file->error));
    if (file->target && !file->temporary_name && !name_temporary(file))
        return give_up(file, strerror(errno));

    /* A network file system may not report a full disk until the file is closed. */
    int closed = close(file->fd);
    file->fd = -1;
    if (closed != 0 || (file->target && rename(file->temporary_name, file->target) != 0))
        return give_up(file, strerror(errno));
    free(file->temporary_name);
    file->temporary_name = NULL;
    output_discard(file);
    return NULL;
}

void output_discard(struct output_file *file)
{
    file->error = ECANCELED;
    if (file->stream)
        fclose(file->stream);
    if (file->fd >= 0)
        close(file->fd);
    if (file->temporary_name)
        unlink(file->temporary_name);
    free(file->temporary_name);
    free(file->target);
    free(file->path);
    *file = (struct output_file){.fd = -1};
}

char *output_make_folder(const char *path)
{
    char *part = must_strdup(path);
    int error = 0;
    struct stat status;

    for (char *end = part + strspn(part, "/"); *end && !error; end += strspn(end, "/")) {
        end = strchrnul(end, '/');
        char kept = *end;
        *end = '\0';
        if (stat(part, &status) == 0)
            error = S_ISDIR(status.st_mode) ? 0 : ENOTDIR;
        else if (mkdir(part, 0777) != 0 && errno != EEXIST)
            error = errno;
        *end = kept;
    }
    free(part);
    return error ? must_format("cannot make the folder %s: %s", path, strerror(error)) : NULL;
}
