#include "spool/collector_errors.h"

#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/amounts.h"
#include "spool/system.h"

#define SPEAKER "memtrace-collect: "

/* Not every line is a fatal error: the loader prints warnings under the collector's name, and
 * libraries print what they like. */
const char *read_collector_error(int folder_fd, const char *path, char text[COLLECTOR_ERROR_SIZE])
{
    int fd = sys_open_at(folder_fd, path, O_RDONLY | O_NOFOLLOW);
    struct stat status;
    long size = 0;

    if (fd >= 0 && sys_fstat(fd, &status))
        size = sys_call(SYS_pread64, fd, text, COLLECTOR_ERROR_SIZE - 1,
                        excess_of((uint64_t)status.st_size, COLLECTOR_ERROR_SIZE - 1));
    if (fd >= 0)
        sys_close(fd);
    text[size > 0 ? size - (text[size - 1] == '\n') : 0] = '\0';

    const char *line = strrchr(text, '\n');
    const char *said = strstr(line ? line : text, SPEAKER);
    return said && !strstr(said, "no version information") ? said + strlen(SPEAKER) : "";
}
