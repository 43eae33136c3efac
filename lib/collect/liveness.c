#include "collect/liveness.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/quantity.h"
#include "collect/collector.h"
#include "collect/family/proc_stat.h"
#include "collect/family/state.h"
#include "collect/members.h"
#include "collect/sampling/proc.h"
#include "spool/system.h"
#include "spool/system_call.h"

bool has_successor(const struct collector *collector, const struct tracked *process)
{
    for (size_t i = 0; i < collector->processes.count; i++) {
        const struct tracked *other = collector->processes.items[i];

        if (other->ledger.pid == process->ledger.pid &&
            other->ledger.number > process->ledger.number &&
            other->spool.header->pid_namespace == process->spool.header->pid_namespace)
            return true;
    }
    return false;
}

bool has_our_pids(const struct tracked *process)
{
    uint64_t theirs = process->spool.header->pid_namespace;

    return theirs && theirs == sys_pid_namespace();
}

enum mapping_presence {
    MAPPING_UNKNOWN,
    MAPPING_ABSENT,
    MAPPING_PRESENT,
};

static enum mapping_presence find_mapping(const struct collector *collector,
                                          const struct tracked *process, uint32_t pid)
{
    char path[32], name[64], *line = NULL;
    enum mapping_presence found = MAPPING_UNKNOWN;
    size_t room = 0;

    snprintf(path, sizeof(path), "/proc/%u/maps", pid);

    int length =
        snprintf(name, sizeof(name), "/" FOLDER_PREFIX "%016" PRIx64 "/" PROCESS_PREFIX "%u",
                 collector->shared->id, process->ledger.number);
    FILE *maps = fopen(path, "re");
    while (maps && found != MAPPING_PRESENT && getline(&line, &room, maps) > 0) {
        const char *at = strstr(line, name);

        found = at && strchr(" \n", at[length]) ? MAPPING_PRESENT : MAPPING_ABSENT;
    }
    if (maps)
        fclose(maps);
    free(line);
    return found;
}

/* Searches /proc for a process of another pid namespace, by its mapping of its spool file. Returns
 * its pid in our namespace, or 0. memtrace's own tools map that file too, so they are skipped. */
static uint32_t search_for(const struct collector *collector, const struct tracked *process)
{
    DIR *listing = opendir("/proc");
    uint32_t found = 0;

    if (!listing)
        return 0;
    for (const struct dirent *entry; !found && (entry = readdir(listing));) {
        struct proc_stat stat;
        uint64_t pid;

        if (parse_count(entry->d_name, &pid) && proc_read_stat((uint32_t)pid, &stat) &&
            !is_own_tool(stat.name) &&
            find_mapping(collector, process, (uint32_t)pid) == MAPPING_PRESENT)
            found = (uint32_t)pid;
    }
    closedir(listing);
    return found;
}

/* Reading /proc/PID/maps is slow, so that is done only when the pid alone does not give the
 * answer. */
static bool still_maps_file(const struct collector *collector, struct tracked *process)
{
    if (!process->local_pid)
        process->local_pid =
            has_our_pids(process) ? process->ledger.pid : search_for(collector, process);

    uint32_t pid = process->local_pid;
    if (!pid || pid_has_ended(pid) || has_successor(collector, process))
        return false;
    if (collector->recovering)
        return find_mapping(collector, process, pid) == MAPPING_PRESENT;
    return member_ending(process) != ENDING_EXEC || !proc_has_our_pids() ||
           find_mapping(collector, process, pid) != MAPPING_ABSENT;
}

/* The process's mapping of its file holds the file's lock. On an overlay file system, such as a
 * container's root, the mapping refers to the underlying file instead. The lock was then released
 * when the descriptor was closed, so the process itself is checked. */
bool holds_spool_file(const struct collector *collector, struct tracked *process)
{
    struct statfs system;

    return sys_is_locked(process->spool.fd) ||
           (fstatfs(process->spool.fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC &&
            still_maps_file(collector, process));
}

/* ---- By pid */

struct pid_watch pid_watch_open(uint32_t pid)
{
    return (struct pid_watch){pid, (int)sys_call(SYS_pidfd_open, pid, 0)};
}

bool pid_watch_has_ended(struct pid_watch watch)
{
    if (watch.pidfd >= 0)
        return poll(&(struct pollfd){.fd = watch.pidfd, .events = POLLIN}, 1, 0) > 0;
    return kill((pid_t)watch.pid, 0) != 0 && errno == ESRCH;
}

void pid_watch_close(struct pid_watch watch)
{
    if (watch.pidfd >= 0)
        close(watch.pidfd);
}

bool pid_has_ended(uint32_t pid)
{
    struct pid_watch watch = pid_watch_open(pid);
    bool has_ended = pid_watch_has_ended(watch);

    pid_watch_close(watch);
    return has_ended;
}
