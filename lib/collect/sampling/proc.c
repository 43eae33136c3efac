#include "collect/sampling/proc.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/amounts.h"
#include "base/memory.h"
#include "collect/sampling/fields.h"
#include "spool/records.h"

#define BLANKS_BEFORE_FAULTS 8 /* in /proc/PID/stat, after the name */

static bool parse_status(FILE *file, struct proc_status *status)
{
    uint64_t rss = 0, anonymous = 0, own_high_water = 0;
    const struct field fields[] = {
        {"VmRSS:", &rss},
        {"RssAnon:", &anonymous},
        {"RssFile:", &status->file},
        {"RssShmem:", &status->shared},
        {"VmSwap:", &status->swapped},
        {"VmHWM:", &status->high_water},
        {OWN_HIGH_WATER_LINE, &own_high_water},
        {OWN_CEILING_LINE, &status->rss_ceiling},
    };

    *status = (struct proc_status){0};
    if (!read_fields(file, fields, COUNT_OF(fields)))
        return false;
    status->anonymous = excess_of(rss, status->file + status->shared);
    status->lacks_kinds = !anonymous && !shareable(status);
    status->lacks_pss = !status->high_water;
    status->has_high_water = status->high_water || own_high_water;
    raise_to(&status->high_water, most_of(own_high_water, rss_of(status)));
    return rss > 0;
}

static bool parse_walk(FILE *file, struct proc_walk *walk)
{
    uint64_t rss = 0, pss = 0, private_dirty = 0, shared_dirty = 0;
    const struct field fields[] = {
        {"Pss:", &pss},
        {"Rss:", &rss},
        {"Anonymous:", &walk->anonymous},
        {"Pss_Anon:", &walk->pss_anonymous},
        {"Pss_Shmem:", &walk->pss_shared},
        {"Private_Dirty:", &private_dirty},
        {"Shared_Dirty:", &shared_dirty},
    };

    *walk = (struct proc_walk){0};
    if (!read_fields(file, fields, COUNT_OF(fields)) || !pss)
        return false;
    /* Before Linux 5.3, PSS is not split by kind. */
    if (!walk->pss_anonymous)
        walk->pss_anonymous = least_of(walk->anonymous, pss);
    walk->file_and_shared = excess_of(rss, walk->anonymous);
    walk->pss_file = excess_of(pss, walk->pss_anonymous + walk->pss_shared);
    /* Dirty pages may also be shared memory, and a shared page counts at most half towards PSS. So
     * each of these is a lower bound, and the highest is used. */
    raise_to(&walk->private_anonymous, excess_of(private_dirty, walk->pss_shared));
    raise_to(&walk->private_anonymous, excess_of(walk->anonymous, shared_dirty));
    raise_to(&walk->private_anonymous, excess_of(2 * walk->pss_anonymous, walk->anonymous));
    walk->private_anonymous = least_of(walk->private_anonymous, walk->pss_anonymous);
    return true;
}

static uint64_t in_pages(uint64_t count)
{
    return count * (uint64_t)sysconf(_SC_PAGESIZE);
}

static uint64_t read_faults(uint32_t pid)
{
    FILE *file = open_formatted("/proc/%u/stat", pid);
    char text[256];

    if (!file)
        return 0;
    text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
    fclose(file);

    const char *at = strrchr(text, ')');
    for (int i = 0; at && i < BLANKS_BEFORE_FAULTS; i++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

bool proc_read_status(uint32_t pid, struct proc_status *status)
{
    return parse_status(open_formatted("/proc/%u/status", pid), status);
}

bool proc_walk(uint32_t pid, struct proc_walk *walk)
{
    uint64_t faults = read_faults(pid);
    FILE *file = open_formatted("/proc/%u/smaps_rollup", pid);

    /* Some sandboxes have only the long form. */
    if (!parse_walk(file ? file : open_formatted("/proc/%u/smaps", pid), walk))
        return false;
    walk->faulted_before = in_pages(faults);
    walk->faulted_after = in_pages(read_faults(pid));
    return true;
}

static FILE *open_text(const char *text, uint32_t size, size_t room)
{
    return size && size <= room ? fmemopen((char *)text, size, "r") : NULL;
}

bool proc_parse_status(const char *text, struct proc_status *status)
{
    return parse_status(open_text(text, (uint32_t)strlen(text), SIZE_MAX), status);
}

bool proc_status_at_end(const struct own_readings *readings, struct proc_status *status)
{
    return parse_status(
        open_text(readings->status, readings->status_size, sizeof(readings->status)), status);
}

bool proc_walk_at_end(const struct own_readings *readings, struct proc_walk *walk)
{
    if (!parse_walk(open_text(readings->rollup, readings->rollup_size, sizeof(readings->rollup)),
                    walk))
        return false;
    walk->faulted_before = walk->faulted_after = in_pages(readings->faults);
    return true;
}

bool proc_has_our_pids(void)
{
    char own[16] = "";

    return readlink("/proc/self", own, sizeof(own) - 1) > 0 && strtol(own, NULL, 10) == getpid();
}
