/* Gives ranks to processes that no launcher gave one at their start: Lightning's, and those that
 * set RANK themselves. docs/internals/report-rules.md has the rules. */
#pragma once

#include "base/map.h"
#include "trace/index.h"
#include "trace/ledger.h"

struct late_rank {
    uint64_t key;
    int64_t rank;
    int64_t first_rank; /* with which the process began, or NO_RANK */
    uint32_t world_size;
};

/* All zeros gives none. */
struct late_ranks {
    struct map by_number; /* struct late_rank, of the processes that made a claim */
    struct map by_pid;    /* also of those that have inherited one */
};

/* Looks ahead to the last job record, so that a process has its rank from its first event. */
struct late_ranks late_ranks_read(const struct frame_index *index);

/* Call for the processes in their order of start. Repeating it for one is harmless. */
void late_ranks_apply(struct late_ranks *ranks, struct process *process);

void late_ranks_clear(struct late_ranks *ranks);
