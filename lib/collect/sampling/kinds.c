#include "collect/sampling/kinds.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/affixes.h"
#include "base/amounts.h"
#include "collect/sampling/proc.h"

/* A change of at most RSS divided by this number is assumed to be anonymous memory. */
#define SMALL_CHANGE_PART 64

/* The time between readings, as a multiple of their cost: while RSS changes, and while it is
 * steady. */
#define CHANGING_TIME_PER_READING_TIME 20
#define STEADY_TIME_PER_READING_TIME 200

#define WORDS_BEFORE_PATH 5

static uint64_t total_of(const struct kinds *kinds)
{
    return kinds->anonymous + kinds->file + kinds->shared;
}

static bool has_changed(const struct kinds *kinds, uint64_t rss)
{
    return distance_of(rss, total_of(kinds)) > rss / SMALL_CHANGE_PART;
}

/* `line` is the first line of a mapping in smaps: addresses, permissions, offset, device, inode and
 * path. */
static bool is_shared_memory(const char *line)
{
    for (int i = 0; i < WORDS_BEFORE_PATH; i++) {
        line += strcspn(line, " \n");
        line += strspn(line, " ");
    }
    return *line == '\n' || starts_with(line, "/dev/zero") || starts_with(line, "/dev/shm/") ||
           starts_with(line, "/memfd:") || starts_with(line, "/SYSV");
}

static uint64_t bytes_in(const char *line)
{
    return strtoull(strchr(line, ':') + 1, NULL, 10) << 10;
}

void kinds_parse(struct kinds *kinds, FILE *smaps)
{
    uint64_t anonymous = 0, file = 0, shared = 0, *mapping = &file;
    char *line = NULL;

    if (!smaps)
        return;
    for (size_t room = 0; getline(&line, &room, smaps) > 0;) {
        if (!isupper((unsigned char)*line))
            mapping = is_shared_memory(line) ? &shared : &file;
        else if (starts_with(line, "Rss:"))
            *mapping += bytes_in(line);
        else if (starts_with(line, "Anonymous:"))
            anonymous += take_from(mapping, bytes_in(line));
    }
    free(line);
    fclose(smaps);
    /* A process that has just ended lists nothing. */
    if (!anonymous)
        return;
    kinds->anonymous = anonymous;
    kinds->file = file;
    kinds->shared = shared;
}

bool kinds_are_due(const struct kinds *kinds, uint64_t rss, size_t processes)
{
    uint64_t since_ns = system_ns() - kinds->read_ns, cost_ns = kinds->cost_ns * processes;

    if (has_changed(kinds, rss))
        return since_ns >= CHANGING_TIME_PER_READING_TIME * cost_ns;
    return since_ns >= most_of(NS_PER_SECOND, STEADY_TIME_PER_READING_TIME * cost_ns);
}

void kinds_read(struct kinds *kinds, uint32_t pid)
{
    uint64_t start_ns = system_ns();

    kinds_parse(kinds, open_formatted("/proc/%u/smaps", pid));
    kinds->read_ns = system_ns();
    kinds->cost_ns = kinds->read_ns - start_ns;
}

void kinds_apply(const struct kinds *kinds, struct proc_status *status)
{
    uint64_t rss = rss_of(status);

    if (has_changed(kinds, rss) && rss < total_of(kinds)) {
        status->unknown = rss;
        return;
    }
    status->file = take_from(&status->anonymous, kinds->file);
    status->shared = take_from(&status->anonymous, kinds->shared);
    if (has_changed(kinds, rss))
        status->unknown = rss - total_of(kinds);
}
