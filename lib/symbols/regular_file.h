/* A trace names paths, and anything may lie there by now. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/stat.h>

/* Opens a regular file for reading, and fills in its status. Returns -1 and sets errno on failure.
 * A pipe, a device or a folder gives EINVAL and is never opened, because opening one can block or
 * have side effects, and anything may lie at a path that a trace names. */
static inline int open_regular(const char *path, struct stat *status)
{
    if (stat(path, status))
        return -1;
    if (!S_ISREG(status->st_mode)) {
        errno = EINVAL;
        return -1;
    }
    return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

static inline uint64_t micros_of(struct timespec time)
{
    return time.tv_sec < 0 ? 0 : (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_nsec / 1000;
}
