#include "spool/collector_errors.h"

#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

#include "spool/system.h"

const char *read_collector_error(int folder_fd, const char *path, char text[COLLECTOR_ERROR_SIZE])
{
    int fd = sys_open_at(folder_fd, path, O_RDONLY | O_NOFOLLOW);
    long size = fd < 0 ? 0 : sys_call(SYS_read, fd, text, COLLECTOR_ERROR_SIZE - 1);

    if (fd >= 0)
        sys_close(fd);
    text[size > 0 ? size : 0] = '\0';
    text[strcspn(text, "\n")] = '\0';

    const char *colon = strstr(text, ": ");
    return colon ? colon + 2 : text;
}
