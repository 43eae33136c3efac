#include "collect/places.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "spool/layout.h"
#include "spool/names.h"
#include "spool/system.h"

static char *read_link(int folder_fd, const char *name)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(folder_fd, name, target, sizeof(target));

    return length > 0 ? must_format("%.*s", (int)length, target) : NULL;
}

char *path_of(int fd)
{
    char link[32];

    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    return read_link(AT_FDCWD, link);
}

bool is_named(int fd, int folder_fd, const char *name)
{
    struct stat opened, named;

    return fstatat(folder_fd, name, &named, AT_SYMLINK_NOFOLLOW) == 0 && fstat(fd, &opened) == 0 &&
           is_same_file(&opened, &named);
}

bool name_exists(int folder_fd, const char *name)
{
    struct stat status;
    return fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

bool is_deleted(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_nlink == 0;
}

bool has_lost_name(int fd)
{
    char *path = path_of(fd);
    bool is_lost = is_deleted(fd) || (path && (has_suffix(path, " (deleted)") ||
                                               starts_with(basename(path), ".nfs") ||
                                               starts_with(basename(path), ".fuse_hidden")));

    free(path);
    return is_lost;
}

bool move_entry(int from_fd, const char *from, int to_fd, const char *to)
{
    if (renameat2(from_fd, from, to_fd, to, RENAME_NOREPLACE) == 0)
        return true;
    /* Network file systems lack the flag. */
    return (errno == EINVAL || errno == ENOSYS) && !name_exists(to_fd, to) &&
           renameat(from_fd, from, to_fd, to) == 0;
}

bool is_removed_folder(int fd)
{
    char *path = path_of(fd);
    bool is_removed = path && is_removed_name(basename(path));

    free(path);
    return is_removed;
}

void drop_removed_folder(int fd)
{
    char *path = path_of(fd);

    while (path && path[0] == '/' && is_removed_name(basename(path)) && rmdir(path) == 0)
        *strrchr(path, '/') = '\0';
    free(path);
}

static bool has_trace_or_spool(const char *trace)
{
    char *live = must_format("%s" LIVE_SUFFIX, trace);
    bool found = name_exists(AT_FDCWD, trace) || name_exists(AT_FDCWD, live);

    free(live);
    return found;
}

static bool stands_for(const char *removed, const char *name, size_t length)
{
    if (length > NAME_MAX - REMOVED_TAIL_SIZE)
        length = NAME_MAX - REMOVED_TAIL_SIZE;
    return is_removed_name(removed) && strlen(removed) == length + REMOVED_TAIL_SIZE &&
           strncmp(removed, name, length) == 0;
}

/* `folder` is empty or ends with a slash. */
// NOLINTNEXTLINE(misc-no-recursion): once for each part of the path
static char *search(const char *folder, const char *rest)
{
    size_t length = strcspn(rest, "/");
    char *path = must_format("%s%.*s", folder, (int)length + 1, rest), *found = NULL;

    if (!rest[length] && has_trace_or_spool(path))
        return path;
    if (rest[length] && access(path, F_OK) == 0)
        found = search(path, rest + length + 1);
    free(path);

    DIR *listing = found || !rest[length] ? NULL : opendir(*folder ? folder : ".");
    for (const struct dirent *entry; listing && !found && (entry = readdir(listing));) {
        if (!stands_for(entry->d_name, rest, length))
            continue;
        path = must_format("%s%s/", folder, entry->d_name);
        found = search(path, rest + length + 1);
        free(path);
    }
    if (listing)
        closedir(listing);
    return found;
}

char *find_in_removed_folders(const char *trace)
{
    return has_trace_or_spool(trace) ? NULL : search("", trace);
}

/* Collectors must not count here. They hold their .live folders open, which are skipped, and hold
 * the folder itself only with O_PATH. */
static bool reads_within(int descriptors, const char *name, const char *folder)
{
    char *target = read_link(descriptors, name);
    const char *rest = target && starts_with(target, folder) ? target + strlen(folder) : NULL;
    struct stat link, status;
    bool reads = rest && (!*rest || *rest == '/') && !strstr(rest, LIVE_SUFFIX) &&
                 fstatat(descriptors, name, &link, AT_SYMLINK_NOFOLLOW) == 0 &&
                 (link.st_mode & S_IRUSR) && fstatat(descriptors, name, &status, 0) == 0 &&
                 S_ISDIR(status.st_mode);

    free(target);
    return reads;
}

static bool has_descriptor(const char *pid,
                           bool (*matches)(int descriptors, const char *name, const char *place),
                           const char *place)
{
    char *path = must_format("/proc/%s/fd", pid);
    DIR *listing = opendir(path);
    bool found = false;

    free(path);
    if (!listing)
        return false;
    for (const struct dirent *entry; !found && (entry = readdir(listing));)
        found = matches(dirfd(listing), entry->d_name, place);
    closedir(listing);
    return found;
}

bool is_being_traversed(int folder_fd)
{
    char *folder = path_of(folder_fd);
    DIR *processes = folder ? opendir("/proc") : NULL;
    bool is_walked = false;

    for (const struct dirent *entry; processes && !is_walked && (entry = readdir(processes));)
        is_walked = isdigit((unsigned char)entry->d_name[0]) &&
                    has_descriptor(entry->d_name, reads_within, folder);
    if (processes)
        closedir(processes);
    free(folder);
    return is_walked;
}

static bool is_of_trace(int descriptors, const char *name, const char *trace)
{
    char *target = read_link(descriptors, name);
    const char *rest = target && starts_with(target, trace) ? target + strlen(trace) : NULL;
    bool is_it = rest ? !*rest || starts_with(rest, LIVE_SUFFIX)
                      : target && starts_with(trace, target) && trace[strlen(target)] == '/';

    free(target);
    return is_it;
}

bool has_trace_open(uint32_t pid, const char *trace)
{
    char text[16];

    snprintf(text, sizeof(text), "%u", pid);
    return has_descriptor(text, is_of_trace, trace);
}
