#include "record/children.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spool/system.h"

/* Reaps nothing. The collector's keeper (launch.c) is not found, because it has no exit signal. */
static bool has_child(idtype_t which, uint32_t pid)
{
    siginfo_t ignored;
    return sys_call(SYS_waitid, which, pid, &ignored, WEXITED | WNOHANG | WNOWAIT, NULL) == 0;
}

static void list_children_of(const char *thread, struct spool_process *header)
{
    char path[64], pids[1024];

    snprintf(path, sizeof(path), "/proc/self/task/%.16s/children", thread);

    size_t length = sys_read_file(path, pids, sizeof(pids) - 1);
    pids[length] = '\0';
    if (length == sizeof(pids) - 1)
        header->has_unlisted_children = true;
    for (char *at = pids, *end;; at = end) {
        uint32_t pid = (uint32_t)strtoul(at, &end, 10);

        if (end == at)
            break;
        if (header->child_count >= SPOOL_MAX_CHILDREN)
            header->has_unlisted_children = true;
        else if (has_child(P_PID, pid))
            header->children[header->child_count++] = pid;
    }
}

void list_children(struct spool_process *header)
{
    _Alignas(struct dirent64) char entries[512];

    header->child_count = 0;
    if (!has_child(P_ALL, 0))
        return;

    int fd = sys_open("/proc/self/task", O_RDONLY | O_DIRECTORY);
    for (long size; (size = sys_call(SYS_getdents64, fd, entries, sizeof(entries))) > 0;) {
        for (long at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            list_children_of(entry->d_name, header);
            at += entry->d_reclen;
        }
    }
    sys_close(fd);
    if (!header->child_count)
        header->has_unlisted_children = true;
}
