/* What a launcher, such as torchrun or Slurm, told a process about its run, apart from its rank. */
#pragma once

#include <stdint.h>

/* Launchers can be nested, and these go from the innermost to the outermost. The values are part of
 * the trace format. */
enum launcher {
    LAUNCHER_NONE,
    LAUNCHER_TORCH, /* and whatever else sets RANK */
    LAUNCHER_OPEN_MPI,
    LAUNCHER_PMI, /* MPICH and its relatives */
    LAUNCHER_TENSORFLOW,
    LAUNCHER_SLURM,
};

/* It is zeroed for a process that no launcher started. */
struct assignment {
    uint32_t launcher;   /* the one that gave the rank or the role */
    uint32_t world_size; /* how many ranks there are, or 0 if it did not say */
    char run[96];        /* the launcher's job id, such as "Slurm job 81.0", or "" */
    char role[24];       /* of a task that has no rank, such as "ps 0", or "" */
};
