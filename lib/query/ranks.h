/* Compares a run's ranks and GPUs, to find those that stand out. */
#pragma once

#include "base/phrase.h"
#include "model/model.h"

struct rank {
    const struct process_model *main; /* the rank's most important process */
    /* The space that is compared and its peak, in the rank's fullest process. They are NULL and 0
     * if no process of the rank has that space. */
    const struct space_model *space;
    uint64_t bytes;
    uint64_t host_bytes; /* the same peak for `host` */
    bool is_fuller;      /* the fullest rank stands out, and this one is about as full */
};

struct ranks {
    /* Sorted by rank. The other fields are set only if there are at least two ranks. */
    ARRAY(struct rank) list;
    /* The space in which the ranks differ most, or the main process's most important space if they
     * do not differ. All GPUs count as one space, such as "cuda:N". */
    struct phrase compared;
    uint64_t median_bytes;
    const struct rank *fullest;
    size_t fuller_count;
    const struct rank *slowest; /* NULL unless one stands out */
    uint64_t median_step_us;
};

/* Launchers are left out. The model must outlive the result. */
struct ranks compare_ranks(const struct model *model);
void ranks_clear(struct ranks *ranks);

/* A GPU that several processes use at the same time. */
struct shared_gpu {
    const struct run_gpu *gpu; /* NULL if no GPU is shared */
    /* The process that most likely should not be there: the fullest one with `is_secondary`, or
     * else the fullest one apart from the first. */
    const struct gpu_user *culprit;
    uint64_t secondary_bytes; /* the sum of the peaks of the users with `is_secondary` */
};

/* Returns the GPU that had the most users at the same time. */
struct shared_gpu most_shared_gpu(const struct run_model *run);

/* These return NULL if the run has none. */
const struct run_gpu *fullest_gpu(const struct run_model *run);
const struct run_node *fullest_node(const struct run_model *run, const char *space);

/* Returns 0 if the node has no such space. */
uint64_t node_peak(const struct run_node *node, const char *space);
