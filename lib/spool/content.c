#include "spool/content.h"

#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/trace_signature.h"
#include "spool/names.h"
#include "spool/system.h"

#define START_SIZE (LABEL_JOB_ID_OFFSET + sizeof(uint64_t))

static enum file_content read_start(int folder_fd, const char *path, char start[START_SIZE])
{
    struct stat status;

    if (sys_call(SYS_newfstatat, folder_fd, path, &status, 0) != 0)
        return CONTENT_UNKNOWN;
    if (!S_ISREG(status.st_mode))
        return CONTENT_OTHER;

    int fd = sys_open_at(folder_fd, path, O_RDONLY);
    if (fd < 0)
        return CONTENT_UNKNOWN;

    long size = sys_call(SYS_read, fd, start, START_SIZE);
    sys_close(fd);
    if (size <= 0)
        return size ? CONTENT_UNKNOWN : CONTENT_NONE;
    return size == START_SIZE && memcmp(start, LABEL_SIGNATURE, LABEL_SIGNATURE_SIZE) == 0
               ? CONTENT_TRACE
               : CONTENT_OTHER;
}

enum file_content content_of(int folder_fd, const char *path)
{
    char start[START_SIZE];
    return read_start(folder_fd, path, start);
}

bool read_job_id(int folder_fd, const char *path, uint64_t *id)
{
    char start[START_SIZE];

    if (read_start(folder_fd, path, start) != CONTENT_TRACE)
        return false;
    memcpy(id, start + LABEL_JOB_ID_OFFSET, sizeof(*id));
    return true;
}

/* A file that cannot be read is judged by its name, because it may be another user's trace, which
 * only that user can read. */
bool is_users_file(const char *path, enum file_content content)
{
    struct stat status;

    return content == CONTENT_OTHER ||
           (content == CONTENT_UNKNOWN && !has_suffix(path, TRACE_EXTENSION) &&
            sys_stat(path, &status, AT_SYMLINK_NOFOLLOW) && S_ISREG(status.st_mode));
}
