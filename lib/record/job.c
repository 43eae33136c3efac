#include "record/job.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"
#include "record/environment.h"
#include "record/launch.h"
#include "record/path.h"
#include "record/say.h"
#include "record/settings.h"
#include "record/spool_place.h"
#include "record/stacks/hash.h"
#include "record/trace_name.h"
#include "spool/collector_errors.h"
#include "spool/moved.h"
#include "spool/names.h"
#include "spool/receipt.h"
#include "spool/system.h"

#define VARIABLE "MEMTRACE_JOB"
#define BOOT_ID_SIZE 36
#define NO_PATH "none" /* the job cannot record, and has printed why */

/* If the collector takes longer than this to start, the program goes on and the collector catches
 * up. */
#define COLLECTOR_START_NS NS_PER_SECOND

struct job_link job_link;

/* "MEMTRACE_JOB=BOOT ID,COLLECTOR'S PID,INODE:PATH", where the inode and the path are those of the
 * job's file. Launchers copy the variable to other machines, where the boot id differs and it is
 * ignored. The pid and the inode serve to find the file if it has been moved. */
static char variable[sizeof(VARIABLE) + BOOT_ID_SIZE + 48 + PATH_MAX];

/* Only the job's first process uses these. */
static struct trace_name name;
static bool started_late;
static char collector[PATH_MAX], folder[PATH_MAX];

static void read_boot_id(char id[BOOT_ID_SIZE])
{
    if (sys_read_file("/proc/sys/kernel/random/boot_id", id, BOOT_ID_SIZE) != BOOT_ID_SIZE)
        memset(id, '?', BOOT_ID_SIZE);
}

static void set_variable(const char *path, uint32_t collector_pid, uint64_t inode)
{
    char boot[BOOT_ID_SIZE];

    read_boot_id(boot);
    snprintf(variable, sizeof(variable), VARIABLE "=%.*s,%u,%" PRIu64 ":%s", BOOT_ID_SIZE, boot,
             collector_pid, inode, path);
    job_export();
}

static bool map_job(int fd)
{
    job_link.job = sys_map_file(fd, 0, sizeof(struct spool_job_file));
    sys_close(fd);
    return job_link.job;
}

/* The spool's folder is named after the job. */
static bool is_job_in_path(void)
{
    char id[24];

    snprintf(id, sizeof(id), ".%016" PRIx64 "/", job_link.job->id);
    return strstr(job_link.path, id);
}

static enum job_search open_job(uint32_t collector_pid, uint64_t inode)
{
    int fd = sys_open(job_link.path, O_RDWR);
    bool has_moved = fd < 0 && (errno == ENOENT || errno == ENOTDIR);
    struct stat status;

    if (has_moved)
        fd = open_moved_job(collector_pid, inode);
    if (fd < 0)
        return errno == ENOENT ? JOB_OVER : JOB_UNREACHABLE;

    /* Root could join another user's job, but that job's collector could not read root's file. */
    bool is_own = sys_fstat(fd, &status) && (status.st_uid == sys_geteuid() || sys_geteuid() != 0);
    if (!is_own || status.st_size < (off_t)sizeof(struct spool_job_file)) {
        sys_close(fd);
        errno = is_own ? EPROTO : EACCES;
        return JOB_UNREACHABLE;
    }
    if (!map_job(fd))
        return JOB_UNREACHABLE;
    if (job_link.job->magic != SPOOL_MAGIC || job_link.job->version != SPOOL_VERSION) {
        errno = EPROTO;
        return JOB_UNREACHABLE;
    }
    if (has_moved && !is_job_in_path())
        return JOB_OVER;
    return atomic_load(&job_link.job->joined) & JOB_CLOSED ? JOB_OVER : JOB_FOUND;
}

enum job_search job_find(void)
{
    const char *value = environment_get(VARIABLE);
    char boot[BOOT_ID_SIZE];

    if (!value || strlen(value) <= BOOT_ID_SIZE)
        return JOB_NONE;

    char *rest = (char *)value + BOOT_ID_SIZE;
    uint32_t collector_pid = *rest == ',' ? (uint32_t)strtoul(rest + 1, &rest, 10) : 0;
    uint64_t inode = *rest == ',' ? strtoull(rest + 1, &rest, 10) : 0;
    if (*rest != ':' || strlen(rest) <= strlen(JOB_NAME))
        return JOB_NONE;
    read_boot_id(boot);
    if ((boot[0] != '?' && value[0] != '?' && memcmp(boot, value, BOOT_ID_SIZE) != 0) ||
        !format_path(job_link.path, "%s", rest + 1))
        return JOB_NONE;
    if (strcmp(job_link.path, NO_PATH) == 0)
        return JOB_UNREACHABLE;

    enum job_search result = open_job(collector_pid, inode);
    if (result == JOB_UNREACHABLE) {
        say("not recording process %u, but it runs on: cannot join its job through %s: %s. %s",
            sys_getpid(), job_link.path,
            errno == EPROTO ? "another version of memtrace started the job" : describe_errno(errno),
            advise_on_errno(errno, "Unset MEMTRACE_JOB to give it a trace of its own."));
        job_give_up();
    }
    if (result != JOB_FOUND && job_link.job) {
        sys_unmap(job_link.job, sizeof(struct spool_job_file));
        job_link.job = NULL;
    }
    return result;
}

bool job_is_out_of_reach(void)
{
    return sys_call(SYS_faccessat, AT_FDCWD, job_link.path, R_OK | W_OK) != 0 && errno == EACCES;
}

static bool kernel_trusts_counter(void)
{
    char source[8];
    size_t length = sys_read_file(
        "/sys/devices/system/clocksource/clocksource0/current_clocksource", source, sizeof(source));

    return HAVE_COUNTER && length == 4 && memcmp(source, "tsc\n", 4) == 0;
}

static uint64_t add_name(uint64_t hash, const char *path)
{
    for (const char *at = basename(path); *at; at++)
        hash = hash_next(hash, (unsigned char)*at);
    return hash_next(hash, 0);
}

/* A hash of the program's name and its script's name. Other arguments are left out, because they
 * differ from run to run and may be secret. */
static uint64_t program_tag(void)
{
    static char words[PATH_MAX]; /* too large for a small stack */
    const char *end = words + sys_read_file("/proc/self/cmdline", words, sizeof(words) - 1);
    uint64_t hash = add_name(0, words);
    struct stat status;

    for (const char *last = words, *word; (word = last + strlen(last) + 1) < end; last = word) {
        if (strcmp(last, "-m") == 0 || (sys_stat(word, &status, 0) && S_ISREG(status.st_mode)))
            return add_name(hash, word) & PROGRAM_TAG_MASK;
    }
    return hash & PROGRAM_TAG_MASK;
}

static void describe_job(struct spool_job *job)
{
    struct timespec now;

    job->magic = SPOOL_MAGIC;
    job->version = SPOOL_VERSION;
    job->max_size = settings.max_size;
    job->first_pid = sys_getpid();
    job->pid_namespace = sys_pid_namespace();
    job->clock.uses_counter = !settings.system_clock && kernel_trusts_counter();
    clock_gettime(CLOCK_REALTIME, &now);
    job->start_unix_us = (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;

    struct clock_point origin = spool_clock_point(&job->clock);
    job->clock.origin = origin.stamp;
    job->clock.origin_ns = origin.ns;
    if (sys_call(SYS_getrandom, &job->id, sizeof(job->id), GRND_NONBLOCK) != sizeof(job->id))
        job->id = job->start_unix_us ^ job->first_pid << 40;
    job->id = (job->id & ~PROGRAM_TAG_MASK) | program_tag();
}

static void describe_place(struct job_place *place)
{
    const char *slash = strrchr(name.path, '/');
    struct stat status;

    memcpy(place->folder, name.path, (size_t)(slash + 1 - name.path));
    memccpy(place->name, slash + 1, '\0', NAME_MAX);
    if (sys_stat(place->folder, &status, 0))
        atomic_store(&place->folder_inode, status.st_ino);
    if (sys_stat(job_link.path, &status, 0))
        place->job_inode = status.st_ino;
}

static bool create_spool(void)
{
    static struct spool_job job; /* too large for a small stack */

    describe_job(&job);
    if (!sys_may_write_up_to(SPOOL_HEADER_SIZE) || !make_spool_folder(folder, name.live, job.id) ||
        !format_path(job_link.path, "%s/" JOB_NAME, folder))
        return false;

    int fd = sys_open(job_link.path, O_RDWR | O_CREAT | O_EXCL);
    if (fd < 0)
        return false;
    if (!sys_reserve(fd, 0, sizeof(struct spool_job_file))) {
        sys_close(fd);
        return false;
    }
    if (!map_job(fd))
        return false;
    job.first_point = spool_clock_point(&job.clock);
    memcpy(job_link.job, &job, sizeof(job));
    describe_place(place_of(&job_link));
    return point_at_spool(name.live, folder);
}

/* `error` is 0 if the collector was executed, and ended at once. */
static void say_not_started(int error)
{
    const char *advice = error == EAGAIN ? "Raise `ulimit -u`." : "Check memtrace's installation.";

    say(NOT_RECORDING "cannot start %s, which writes the trace: %s. %s", collector,
        error ? describe_errno(error) : job_collector_end(), advise_on_errno(error, advice));
}

static void say_cannot_write(int error)
{
    say(NOT_RECORDING "cannot write %s: %s. %s", name.path,
        error == ESPIPE ? "not a regular file" : describe_errno(error),
        advise_on_errno(error, MOVE_THE_TRACE));
}

bool job_create(const char *host, int64_t rank, bool is_late)
{
    started_late = is_late;
    if (!find_collector(collector)) {
        say_not_started(errno);
        return false;
    }
    if (!trace_name_claim(&name, host, rank, is_late)) {
        say_cannot_write(errno);
        return false;
    }
    if (settings.spool && is_planted_link(settings.spool))
        say(NOT_RECORDING
            "MEMTRACE_SPOOL=%s is another user's link. Set it to a folder of your own.",
            settings.spool);
    else if (create_spool())
        return true;
    else
        say(NOT_RECORDING "cannot make the temporary folder %s: %s. %s",
            folder[0] ? folder : name.live, describe_errno(errno),
            advise_on_errno(errno, MOVE_THE_SPOOL));
    job_abandon();
    return false;
}

void job_abandon(void)
{
    static const char *const files[] = {JOB_NAME, (PROCESS_PREFIX "1"), JOURNAL_NAME, ERRORS_NAME,
                                        IGNORE_NAME};

    for (size_t i = 0; folder[0] && i < COUNT_OF(files); i++) {
        if (format_path(job_link.path, "%s/%s", folder, files[i]))
            sys_call(SYS_unlinkat, AT_FDCWD, job_link.path, 0);
    }
    sys_call(SYS_unlinkat, AT_FDCWD, folder, AT_REMOVEDIR);
    sys_close(name.lock_fd);
    trace_name_release(&name);
    if (job_link.job)
        sys_unmap(job_link.job, sizeof(struct spool_job_file));
    job_link.job = NULL;
}

/* The lock is taken here and inherited by the collector, so that it is held for the collector's
 * whole life. */
static bool launch(void)
{
    int fd = sys_open(job_link.path, O_RDONLY);

    if (fd < 0)
        return false;

    bool launched =
        sys_lock(fd) && launch_collector(collector, folder, name.path,
                                         (struct spool_job_file *)job_link.job, fd, name.lock_fd);
    sys_close(fd);
    return launched;
}

const char *job_collector_end(void)
{
    static char path[PATH_MAX], text[COLLECTOR_ERROR_SIZE];
    int folder_length = (int)(strlen(job_link.path) - strlen(JOB_NAME));
    const char *said = format_path(path, "%.*s" ERRORS_NAME, folder_length, job_link.path)
                           ? read_collector_error(AT_FDCWD, path, text)
                           : "";

    /* The collector prints the first of these texts, and the dynamic loader the second. */
    if (strcmp(said, "out of memory") == 0 || strstr(said, "failed to map segment"))
        return sys_limit(RLIMIT_AS) == UINT64_MAX
                   ? "it ran out of memory"
                   : "it ran out of memory under `ulimit -v`, which applies to it too";
    return *said ? said : "it was killed, or has crashed";
}

/* Removes any trace that the collector had begun, because it would hold no process. */
static void after_collector_failed(int error)
{
    if (error == EMFILE)
        say_not_started(error);
    else
        say_cannot_write(error);
    if (error != EEXIST)
        sys_call(SYS_unlinkat, AT_FDCWD, name.path, 0);
}

static bool collector_starts(void)
{
    struct collector_wait waiting = {.max_silence_ns = COLLECTOR_START_NS,
                                     .max_ns = COLLECTOR_START_NS};
    enum spool_stop trouble = SPOOL_GO_ON;

    if (!launch()) {
        say_not_started(errno);
        return false;
    }
    while (!trouble && atomic_load(&job_link.job->collector_state) != COLLECTOR_RUNNING)
        trouble = await_collector(&job_link, &waiting);
    if (trouble == SPOOL_STOP_COLLECTOR_FAILED)
        after_collector_failed((int)atomic_load(&job_link.job->collector_errno));
    else if (trouble == SPOOL_STOP_COLLECTOR_GONE)
        say_not_started((int)atomic_load(&job_link.job->collector_errno));
    return !trouble || trouble == SPOOL_STOP_COLLECTOR_SILENT;
}

bool job_start_collector(void)
{
    if (!collector_starts())
        return false;

    /* A mapping of the lock file keeps the trace's name claimed while the program runs, even if the
     * collector dies. */
    sys_map_file(name.lock_fd, 0, 1);
    sys_close(name.lock_fd);

    const struct spool_job_file *file = (struct spool_job_file *)job_link.job;
    set_variable(job_link.path, atomic_load(&file->place.collector_pid), file->place.job_inode);
    leave_receipt(environment_get(RECEIPT_VARIABLE), file, name.path);
    if (name.other_file[0])
        say("%s is not a trace, so it is left as it is; writing the trace to %s", name.other_file,
            name.path);
    else if (name.moved_no_trace)
        say("an empty file or a link had the trace's name; moved it to %s", name.moved_to);
    else if (started_late && !settings.quiet)
        say("the traced job that started process %u has ended, or its files have moved; writing a "
            "separate trace to %s",
            sys_getpid(), name.path);
    else if (name.displaced && !settings.quiet)
        say("another job is using the trace's name; writing this trace to %s", name.path);
    else if (name.moved_to[0] && !settings.quiet && sys_is_terminal(STDERR_FILENO))
        say("moved the earlier trace to %s", name.moved_to);
    return true;
}

void job_give_up(void)
{
    set_variable(NO_PATH, 0, 0);
}

void job_export(void)
{
    if (variable[0])
        environment_put(variable);
}

const char *job_trace_path(void)
{
    return name.path[0] ? name.path : "the trace";
}
