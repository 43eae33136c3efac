#include "spool/receipt.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "spool/system.h"

#define NAME_SIZE 96

static bool is_memory_file(const char *path, const char *name)
{
    char found[NAME_SIZE] = "", expected[NAME_SIZE];

    snprintf(expected, sizeof(expected), "/memfd:%s (deleted)", name);
    sys_call(SYS_readlinkat, AT_FDCWD, path, found, sizeof(found) - 1);
    return strcmp(found, expected) == 0;
}

void leave_receipt(const char *variable, const struct spool_job_file *file, const char *trace)
{
    static struct receipt receipt; /* too large for a small stack */
    const char *colon = variable ? strchr(variable, ':') : NULL;
    char path[NAME_SIZE];
    struct stat status;

    if (!colon)
        return;
    snprintf(path, sizeof(path), "%.*s", (int)(colon - variable), variable);
    if (!is_memory_file(path, colon + 1))
        return;

    int fd = (int)sys_call(SYS_openat, AT_FDCWD, path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd < 0)
        return;
    receipt.job_id = file->job.id;
    receipt.collector_pid = atomic_load(&file->place.collector_pid);
    snprintf(receipt.trace, sizeof(receipt.trace), "%s", trace);
    if (sys_fstat(fd, &status) && sys_may_write_up_to((uint64_t)status.st_size + sizeof(receipt)))
        sys_call(SYS_write, fd, &receipt, sizeof(receipt));
    sys_close(fd);
}
