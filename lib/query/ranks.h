/* Compares a run's ranks and cards, to find those that stand out. */
#pragma once

#include "base/phrase.h"
#include "model/model.h"

struct rank {
    const struct process_model *main; /* the one of its processes that matters most */
    /* Its fullest process's peak in the space that is compared; NULL and 0 if it has none. */
    const struct space_model *space;
    uint64_t bytes;
    uint64_t host_bytes; /* the same in `host` */
    bool is_fuller;      /* about as far above the median as the fullest, if that stands out */
};

struct ranks {
    ARRAY(struct rank) list; /* by rank. Nothing below is set unless there are two */
    /* Where the ranks differ most; if nowhere, the lead's space. Devices are one: cuda:N. */
    struct phrase compared;
    uint64_t median_bytes;
    const struct rank *fullest;
    size_t fuller_count;
    const struct rank *slowest; /* or NULL, unless it stands out */
    uint64_t median_step_us;
};

/* Launchers are left out. The model must outlive the result. */
struct ranks compare_ranks(const struct model *model);
void ranks_clear(struct ranks *ranks);

/* Processes that use one card at the same time. */
struct pile {
    const struct run_gpu *gpu; /* NULL if no card is shared */
    /* The fullest guest; without one, the fullest user but the first. */
    const struct gpu_user *culprit;
    uint64_t guest_bytes; /* the sum of the guests' peaks */
};

/* On the card with the most users. */
struct pile worst_pile(const struct run_model *run);

/* NULL if there is none. */
const struct run_gpu *fullest_gpu(const struct run_model *run);
const struct run_node *fullest_node(const struct run_model *run, const char *space);

/* 0 if the node has no such space. */
uint64_t node_peak(const struct run_node *node, const char *space);
