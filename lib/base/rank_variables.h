/* The environment variables that give a process's rank, as they were at its start or were set
 * later. */
#pragma once

#include <stdint.h>

#define MOST_CLAIMED_RANKS (1 << 20)

/* The values are part of the trace and spool formats. */
enum rank_variable {
    VARIABLE_RANK,
    VARIABLE_LOCAL_RANK,
    VARIABLE_NODE_RANK,
    VARIABLE_WORLD_SIZE,
    RANK_VARIABLES,
};

/* It is zeroed for a process that has none of the variables. */
struct rank_variables {
    uint32_t values_plus_1[RANK_VARIABLES];
    uint32_t set_by_itself; /* a bit for each variable that the process set itself */
    /* The process set one rank and then another, as a launcher does for its children. */
    uint32_t hands_out_ranks;
};
