#include "record/own_readings.h"

#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "spool/system.h"

/* PSS takes a walk of the page tables, up to 20 ms for each GiB. A process that is larger than this
 * has lived long enough for the collector to make one. A forked one may have been born large. */
#define LARGEST_WALK_KIB (64 << 10)
#define LARGEST_FORKED_WALK_KIB (4 << 20)

static long first_confinement;

/* A container has a filter from the start. A further one shows only by the flag that it takes. */
static long confinement(void)
{
    return 2 * sys_call(SYS_prctl, PR_GET_SECCOMP, 0L, 0L, 0L, 0L) +
           sys_call(SYS_prctl, PR_GET_NO_NEW_PRIVS, 0L, 0L, 0L, 0L);
}

void note_confinement(void)
{
    first_confinement = confinement();
}

bool is_newly_confined(void)
{
    return confinement() != first_confinement;
}

void read_memory_at_fork(struct own_readings *readings)
{
    char text[128], *at = text;
    uint64_t pages[3]; /* mapped, resident, and resident but not anonymous */

    text[sys_read_file("/proc/self/statm", text, sizeof(text) - 1)] = '\0';
    for (int i = 0; i < 3; i++)
        pages[i] = strtoull(at, &at, 10);
    if (pages[1] > pages[2])
        readings->inherited_bytes = (pages[1] - pages[2]) * getauxval(AT_PAGESZ);
}

/* The first thread may have ended, and /proc/self then shows no memory. */
void read_memory_at_end(struct own_readings *readings, enum spool_ending ending)
{
    long largest = readings->inherited_bytes ? LARGEST_FORKED_WALK_KIB : LARGEST_WALK_KIB;
    struct rusage usage = {0};

    readings->status_size = readings->rollup_size = 0;
    if (is_newly_confined())
        return;
    sys_call(SYS_getrusage, RUSAGE_SELF, &usage);
    readings->faults = (uint64_t)usage.ru_minflt;
    readings->status_size = (uint32_t)sys_read_file("/proc/thread-self/status", readings->status,
                                                    sizeof(readings->status));
    if (ending == ENDING_EXIT && usage.ru_maxrss <= largest)
        readings->rollup_size = (uint32_t)sys_read_file("/proc/thread-self/smaps_rollup",
                                                        readings->rollup, sizeof(readings->rollup));
}
