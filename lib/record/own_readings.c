#include "record/own_readings.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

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
