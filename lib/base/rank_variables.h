/* What a process's environment said of its rank, at its start or later. */
#pragma once

#include <stdint.h>

#define MOST_CLAIMED_RANKS (1 << 20)

/* Traces and spools hold these values. */
enum rank_variable {
    VARIABLE_RANK,
    VARIABLE_LOCAL_RANK,
    VARIABLE_NODE_RANK,
    VARIABLE_WORLD_SIZE,
    RANK_VARIABLES,
};

/* All zeros is a process that has none of them. */
struct rank_variables {
    uint32_t values_plus_1[RANK_VARIABLES];
    uint32_t set_by_itself; /* a bit for each */
    uint32_t
        hands_out_ranks; /* it set one rank and then another, as a launcher does for children */
};
