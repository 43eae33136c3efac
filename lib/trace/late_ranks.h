/* Gives ranks to processes that had none at their start, because Lightning started them or they set
 * RANK themselves. docs/internals/report-rules.md has the rules. */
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

/* If it is all zeros, it gives no rank. */
struct late_ranks {
    struct map by_number; /* struct late_rank, for the processes that set rank variables */
    struct map by_pid;    /* the same, and also for those that inherited a rank */
};

/* Looks ahead to the last job record, so that a process has its rank from its first event. */
struct late_ranks late_ranks_read(const struct frame_index *index);

/* Call for the processes in their order of start. Repeating it for one is harmless. */
void late_ranks_apply(struct late_ranks *ranks, struct process *process);

void late_ranks_clear(struct late_ranks *ranks);
