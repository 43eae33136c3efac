#include "record/process_info.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/secrets.h"
#include "spool/records.h"
#include "spool/system.h"

/* Reading PSS makes the kernel walk the page tables, which takes up to 20 ms for each GiB. A
 * process that has grown larger than this has lived long enough for the collector to read it. A
 * forked process has a higher limit, because it may have been large from the start. */
#define MAX_RSS_FOR_SMAPS_KIB (64 << 10)
#define MAX_FORKED_RSS_FOR_SMAPS_KIB (4 << 20)

#define PEAK_LINE_ROOM 48

/* The peak that getrusage() gives includes the program that ran before the last exec. */
static long earlier_peak_kib;

static long peak_kib(void)
{
    struct rusage usage = {0};

    sys_call(SYS_getrusage, RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

void note_earlier_peak(void)
{
    earlier_peak_kib = peak_kib();
}

/* gVisor has no VmHWM in /proc. It gives the peak only to the process itself, through
 * getrusage(). */
static size_t add_peak_line(char *text)
{
    long kib = peak_kib();
    char *end = stpcpy(text, kib > earlier_peak_kib ? OWN_HIGH_WATER_LINE : OWN_CEILING_LINE);
    long place = 1;

    while (place <= kib / 10)
        place *= 10;
    for (; place; place /= 10)
        *end++ = (char)('0' + kib / place % 10);
    return (size_t)(stpcpy(end, " kB\n") - text);
}

/* This uses thread-self, because /proc/self shows no memory once the main thread has ended. */
size_t read_own_status(char *text, size_t room)
{
    size_t size = sys_read_file("/proc/thread-self/status", text, room);

    if (size && size + PEAK_LINE_ROOM <= room && !memmem(text, size, "VmHWM:", strlen("VmHWM:")))
        size += add_peak_line(text + size);
    return size;
}

void read_memory_at_fork(struct own_readings *readings)
{
    char text[128], *at = text;
    uint64_t pages[3]; /* mapped, resident, and resident but not anonymous */

    earlier_peak_kib = 0;
    text[sys_read_file("/proc/self/statm", text, sizeof(text) - 1)] = '\0';
    for (int i = 0; i < 3; i++)
        pages[i] = strtoull(at, &at, 10);
    if (pages[1] > pages[2])
        readings->inherited_bytes = (pages[1] - pages[2]) * getauxval(AT_PAGESZ);
}

void read_memory_at_end(struct own_readings *readings, enum spool_ending ending)
{
    long largest = readings->inherited_bytes ? MAX_FORKED_RSS_FOR_SMAPS_KIB : MAX_RSS_FOR_SMAPS_KIB;
    struct rusage usage = {0};

    readings->status_size = readings->rollup_size = 0;
    sys_call(SYS_getrusage, RUSAGE_SELF, &usage);
    readings->faults = (uint64_t)usage.ru_minflt;
    readings->status_size = (uint32_t)read_own_status(readings->status, sizeof(readings->status));
    if (ending == ENDING_EXIT && usage.ru_maxrss <= largest)
        readings->rollup_size = (uint32_t)sys_read_file("/proc/thread-self/smaps_rollup",
                                                        readings->rollup, sizeof(readings->rollup));
}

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

/* The header is part of a file, so secrets are masked in this buffer before the words are copied
 * there. */
static char words[SPOOL_COMMAND_SIZE];

void record_command(struct spool_process *header)
{
    size_t size = sys_read_file("/proc/self/cmdline", words, sizeof(words));

    if (!size && program_invocation_name) {
        size = strnlen(program_invocation_name, sizeof(words));
        memcpy(words, program_invocation_name, size);
    }
    header->command_size = mask_command(words, size);
    memcpy(header->command, words, header->command_size);
}
