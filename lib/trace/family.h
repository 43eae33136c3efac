/* What the collector learns about a job's processes from outside: which were not traced, and which
 * ranks programs gave themselves. Like the ledger's totals, it covers the whole run. */
#pragma once

#include <stdbool.h>

#include "base/memory.h"
#include "base/phrase.h"
#include "base/rank_variables.h"

struct buffer;
struct cursor;

#define MAX_UNTRACED 64
#define MAX_UNTRACED_COMMAND 256
#define MAX_RANK_CLAIMS 4096

/* An untraced process below this size is no loss. It is a helper such as ldconfig, and its memory
 * is mostly the libraries that it maps. */
#define SMALLEST_UNTRACED_LOSS (16 << 20)

/* These values are part of the trace format. */
enum untraced_flag {
    UNTRACED_HAS_ENDED = 1,
    UNTRACED_LACKS_PRELOAD = 2, /* its environment had lost memtrace's variables */
    UNTRACED_IS_ESTIMATED = 4,  /* a part of its peak was worked out from its page faults */
    UNTRACED_IS_UNWATCHED = 8,  /* it ran when there was no collector */
};

struct untraced_process {
    uint32_t pid, ppid; /* the first is 0 for a shell that only system() or pclose() saw */
    uint32_t flags;
    uint64_t start_us, end_us;
    uint64_t peak_bytes; /* RSS, without what it shares with the parent of a fork; 0 is unknown */
    size_t command_size;
    char command[MAX_UNTRACED_COMMAND]; /* words that each end with a NUL */
};

/* The rank variables of one process, if they differ from those that it inherited. */
struct rank_claim {
    uint32_t number, pid;
    int64_t first_rank; /* with which it began, or -1 */
    struct rank_variables variables;
};

struct job_family {
    bool is_known; /* false in a trace from before any of this was recorded */
    /* For a part of the run, RAM was not sampled and new programs were not noticed. That happens
     * after the collector is killed. */
    bool was_unwatched;
    bool lost_collector;
    uint64_t possible_pss;   /* the most that the job can have held between two samples */
    uint64_t untraced_count; /* also those that are not listed */
    ARRAY(struct untraced_process) untraced; /* the largest, largest first */
    ARRAY(struct rank_claim) claims;
};

static inline bool untraced_is_loss(const struct untraced_process *process)
{
    return process->peak_bytes >= SMALLEST_UNTRACED_LOSS;
}

/* The file name of its first word, or "". */
const char *untraced_program(const struct untraced_process *process);

/* "python3 (pid 7)", not escaped. */
struct phrase untraced_title(const struct untraced_process *process);

/* NULL if none is listed. */
const struct untraced_process *untraced_with(const struct job_family *family, uint64_t pid);

/* Masks any secrets in the words, and keeps as many of their first bytes as fit. */
void untraced_set_command(struct untraced_process *process, char *words, size_t size);

void put_job_family(struct buffer *buffer, const struct job_family *family);

/* Replaces what `family` held, unless the cursor fails. */
void get_job_family(struct cursor *cursor, struct job_family *family);

void job_family_clear(struct job_family *family);
