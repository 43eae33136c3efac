#include "outcome.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/files.h"
#include "base/memory.h"

/* The collector may be gone and its pid another's, so only a file with the right name is opened.
 */
static int open_job_file(const struct receipt *receipt)
{
    char *path = must_format("/proc/%" PRIu64 "/fd/%d", receipt->collector_pid, JOB_LOCK_FD);
    char target[PATH_MAX] = "";
    bool is_named_so = readlink(path, target, sizeof(target) - 1) > 0 &&
                       strstr(target, "/" FOLDER_PREFIX) && strstr(target, "/" JOB_NAME);
    int fd = is_named_so ? open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;

    free(path);
    return fd;
}

void tell_outcome(const struct receipt *receipt, pid_t pid, int status)
{
    int fd = open_job_file(receipt);
    struct spool_job_file *file = MAP_FAILED;

    if (fd < 0)
        return;
    if (file_size(fd) >= sizeof(*file))
        file = mmap(NULL, sizeof(*file), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    if (file == MAP_FAILED)
        return;
    if (file->job.magic == SPOOL_MAGIC && file->job.id == receipt->job_id &&
        file->job.first_pid == (uint64_t)pid)
        family_log_append(&file->family, &(struct family_event){
                                             .stamp = spool_stamp(&file->job.clock),
                                             .kind = FAMILY_REAPED,
                                             .pid = pid,
                                             .value = (uint32_t)status,
                                         });
    munmap(file, sizeof(*file));
}
