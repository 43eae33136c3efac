#include "receipts.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "../command.h"
#include "base/files.h"
#include "spool/layout.h"
#include "spool/receipt.h"
#include "trace/index.h"

#define EXTENSION ".zst"
#define POLL_US 10000
#define MAX_POLLS 1000

int receipts_open(void)
{
    char pid[24] = ""; /* getpid() may differ, if /proc is of another pid namespace */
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

enum receipt_owner {
    OWNER_NONE,
    OWNER_OURS,
    OWNER_OTHER,
};

/* Tells whose trace is at this path. A trace with nothing written to it yet counts as ours, and so
 * does a .live folder that has no trace beside it yet. */
static enum receipt_owner owner_of(const char *path, uint64_t job_id)
{
    struct frame_index index = {0};
    char *spool = must_format("%s" LIVE_SUFFIX "/" POINTER_NAME, path);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    enum receipt_owner owner = fd >= 0 || access(spool, F_OK) == 0 ? OWNER_OURS : OWNER_NONE;

    if (fd >= 0)
        free(frame_index_add(&index, fd));
    if (index.has_job && index.job_id != job_id)
        owner = OWNER_OTHER;
    frame_index_clear(&index);
    free(spool);
    return owner;
}

/* Returns where our job's trace is now, or NULL. A later job may have taken its name since, and
 * renamed it to NAME.N.zst. */
static char *current_path(const struct receipt *receipt)
{
    const char *extension = strrchr(receipt->trace, '.');

    if (!extension || strcmp(extension, EXTENSION) != 0)
        extension = strchr(receipt->trace, '\0');
    for (unsigned number = 0;; number++) {
        char *path = number ? must_format("%.*s.%u%s", (int)(extension - receipt->trace),
                                          receipt->trace, number, extension)
                            : must_strdup(receipt->trace);
        enum receipt_owner owner = owner_of(path, receipt->job_id);

        if (owner == OWNER_OURS)
            return path;
        free(path);
        if (owner == OWNER_NONE && number)
            return NULL;
    }
}

static char *relative_path(const char *path)
{
    char *here = getcwd(NULL, 0);
    size_t length = here ? strlen(here) : 0;
    bool is_inside = here && strncmp(path, here, length) == 0 && path[length] == '/';

    free(here);
    return must_strdup(is_inside ? path + length + strspn(path + length, "/") : path);
}

struct receipts {
    ARRAY(struct receipt) list;
};

/* Keeps the latest receipt of each job, in the order in which the jobs began. */
static void read_receipts(int fd, struct receipts *receipts)
{
    struct receipt receipt;

    for (uint64_t at = 0; read_at(fd, &receipt, sizeof(receipt), at) == sizeof(receipt);
         at += sizeof(receipt)) {
        size_t i = 0;

        receipt.trace[sizeof(receipt.trace) - 1] = '\0';
        while (i < receipts->list.count && receipts->list.items[i].job_id != receipt.job_id)
            i++;
        if (i == receipts->list.count)
            ARRAY_PUSH(receipts->list, receipt);
        else
            receipts->list.items[i] = receipt;
    }
}

static bool collector_runs(const struct receipt *receipt)
{
    char *lock = must_format("/proc/%" PRIu64 "/fd/%d", receipt->collector_pid, JOB_LOCK_FD);
    bool runs = access(lock, F_OK) == 0;

    free(lock);
    return runs;
}

/* If the job removed its own output folder, the collector puts the trace back at the end. A command
 * that was killed did not wait for that, so we wait here, for ten seconds at most. */
static char *await_trace(int fd, struct receipts *receipts, size_t index)
{
    for (int polls = 0;; polls++) {
        bool may_come = polls < MAX_POLLS && collector_runs(&receipts->list.items[index]);
        char *path = current_path(&receipts->list.items[index]);

        if (path)
            return path;
        if (may_come)
            usleep(POLL_US);
        read_receipts(fd, receipts);
        if (!may_come)
            return current_path(&receipts->list.items[index]);
    }
}

/* Opens the job's shared file through the collector's descriptor. The collector may have ended and
 * another process may have its pid, so the file's name is checked first. */
static int open_job_file(const struct receipt *receipt)
{
    char *path = must_format("/proc/%" PRIu64 "/fd/%d", receipt->collector_pid, JOB_LOCK_FD);
    char target[PATH_MAX] = "";
    bool is_job_file = readlink(path, target, sizeof(target) - 1) > 0 &&
                       strstr(target, "/" FOLDER_PREFIX) && strstr(target, "/" JOB_NAME);
    int fd = is_job_file ? open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;

    free(path);
    return fd;
}

static void record_exit(const struct receipt *receipt, pid_t pid, int status)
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

void receipts_record_exit(int fd, pid_t pid, int status)
{
    struct receipts receipts = {0};

    read_receipts(fd, &receipts);
    for (size_t i = 0; i < receipts.list.count; i++)
        record_exit(&receipts.list.items[i], pid, status);
    free(receipts.list.items);
}

bool receipts_collect(int fd, struct word_list *words)
{
    struct receipts receipts = {0};

    read_receipts(fd, &receipts);
    for (size_t i = 0; i < receipts.list.count; i++) {
        char *path = await_trace(fd, &receipts, i);

        if (path)
            ARRAY_PUSH(words->list, relative_path(path));
        else
            complain("the trace %s was moved or deleted, so there is no summary of it. If you have "
                     "it elsewhere, run memtrace report on it",
                     receipts.list.items[i].trace);
        free(path);
    }
    close(fd);
    free(receipts.list.items);
    return receipts.list.count;
}
