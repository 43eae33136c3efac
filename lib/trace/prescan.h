/* Reads a trace's time span, host and ranks without replaying its events. That is enough to group
 * traces into runs. */
#pragma once

#include "trace/reader.h"

/* A rank or a role that some process of the trace had. */
struct rank_slot {
    int64_t rank; /* or NO_RANK */
    struct assignment assignment;
};

/* It starts as all zeros. */
struct prescan {
    uint64_t start_unix_us, end_unix_us;
    char *host;                    /* of its first process, or NULL if it has none */
    ARRAY(struct rank_slot) slots; /* distinct, in order of first use */
};

/* Leaves the reader where it is. Damage is passed over: reading the trace will report it. */
struct prescan prescan_trace(const struct trace_reader *reader);
void prescan_clear(struct prescan *prescan);
