#include "receipts.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/files.h"
#include "spool/layout.h"
#include "spool/receipt.h"
#include "trace/index.h"

#define EXTENSION ".zst"

int receipts_open(void)
{
    char pid[24] = ""; /* as /proc counts, which may belong to another namespace */
    uint64_t token;

    if (getrandom(&token, sizeof(token), 0) < 0 || readlink("/proc/self", pid, sizeof(pid) - 1) < 0)
        return -1;

    char *name = must_format("memtrace-%016" PRIx64, token);
    int fd = memfd_create(name, MFD_CLOEXEC);
    if (fd >= 0) {
        char *value = must_format("/proc/%s/fd/%d:%s", pid, fd, name);
        setenv(RECEIPT_VARIABLE, value, 1);
        free(value);
    }
    free(name);
    return fd;
}

enum owner {
    OWNER_NONE,
    OWNER_OURS,
    OWNER_OTHER,
};

/* A trace that has no frame yet lies in its spool, and its job still holds the name. */
static enum owner owner_of(const char *path, uint64_t job_id)
{
    struct frame_index index = {0};
    char *spool = must_format("%s" LIVE_SUFFIX, path);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    enum owner owner = fd >= 0 || access(spool, F_OK) == 0 ? OWNER_OURS : OWNER_NONE;

    if (fd >= 0)
        free(frame_index_add(&index, fd));
    if (index.has_job && index.job_id != job_id)
        owner = OWNER_OTHER;
    frame_index_clear(&index);
    free(spool);
    return owner;
}

/* Since ours ended, a later job may have taken its name, and moved it to NAME.N.zst. */
static char *present_path(const struct receipt *receipt)
{
    const char *extension = strrchr(receipt->trace, '.');

    if (!extension || strcmp(extension, EXTENSION) != 0)
        extension = strchr(receipt->trace, '\0');
    for (unsigned number = 0;; number++) {
        char *path = number ? must_format("%.*s.%u%s", (int)(extension - receipt->trace),
                                          receipt->trace, number, extension)
                            : must_strdup(receipt->trace);
        enum owner owner = owner_of(path, receipt->job_id);

        if (owner == OWNER_OURS)
            return path;
        free(path);
        if (owner == OWNER_NONE && number)
            return NULL;
    }
}

static char *from_here(const char *path)
{
    char *here = getcwd(NULL, 0);
    size_t length = here ? strlen(here) : 0;
    bool is_inside = here && strncmp(path, here, length) == 0 && path[length] == '/';

    free(here);
    return must_strdup(is_inside ? path + length + strspn(path + length, "/") : path);
}

void receipts_collect(int fd, struct paths *paths)
{
    struct receipt receipt;

    for (uint64_t at = 0; read_at(fd, &receipt, sizeof(receipt), at) == sizeof(receipt);
         at += sizeof(receipt)) {
        receipt.trace[sizeof(receipt.trace) - 1] = '\0';

        char *path = present_path(&receipt);
        if (path)
            ARRAY_PUSH(paths->list, from_here(path));
        free(path);
    }
    close(fd);
}
