/* The allocations and frees that one launch of a graph makes.
 *
 * They are read from the graph itself, so it does not matter how its nodes got there: by a capture,
 * by hand, or in a child graph. */
#pragma once

#include "call.h"
#include "record/record.h"

struct plan_step {
    struct space_id space;
    uint64_t address;
    uint64_t size; /* 0 for a free */
};

/* The steps are in an order that respects every dependency. Branches that could run in parallel
 * follow the order in which the graph lists its nodes. */
struct plan {
    struct plan_step *steps;
    size_t count, capacity;
};

/* A graph that cannot be read is recorded as a loss, and gives an empty plan. No lock may be held.
 */
struct plan plan_read(const struct cuda_call *call, CUgraph graph);
void plan_discard(struct plan *plan);
