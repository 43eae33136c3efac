#include "record/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "spool/system.h"

static bool fits(size_t length)
{
    if (length >= PATH_MAX)
        errno = ENAMETOOLONG;
    return length < PATH_MAX;
}

bool format_path(char path[PATH_MAX], const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    return fits((size_t)length);
}

bool absolute_path(char path[PATH_MAX], const char *name)
{
    if (name[0] == '/')
        return format_path(path, "%s", name);
    if (sys_call(SYS_getcwd, path, PATH_MAX) < 0)
        return false;

    size_t length = strcmp(path, "/") == 0 ? 0 : strlen(path);
    return fits(length + (size_t)snprintf(path + length, PATH_MAX - length, "/%s", name));
}

bool is_planted_link(const char *path)
{
    struct stat status;

    return sys_stat(path, &status, AT_SYMLINK_NOFOLLOW) && S_ISLNK(status.st_mode) &&
           status.st_uid != 0 && status.st_uid != sys_geteuid();
}

bool write_line(const char *path, const char *text)
{
    struct iovec parts[] = {{(void *)text, strlen(text)}, {"\n", 1}};
    int fd = sys_open(path, O_WRONLY | O_CREAT | O_EXCL);

    if (fd < 0)
        return false;
    errno = ENOSPC;

    bool whole = sys_call(SYS_writev, fd, parts, 2) == (long)strlen(text) + 1;
    sys_close(fd);
    return whole;
}
