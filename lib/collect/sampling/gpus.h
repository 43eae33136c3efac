/* Asks NVML about the GPUs that the job uses, and finds the job's processes in the answers. */
#pragma once

#include "collect/collector.h"

/* All zeros is the initial state. NVML is not opened until a process uses a GPU. */
struct gpus {
    struct background_task *background_task;
    struct inquiry *inquiry; /* the background task's data */
    bool is_out, is_back, is_hopeless;
    uint64_t inquiries, due_ns, cost_ns;
};

/* Checks whether the query has finished. Call it before the poll reads the clock, so that the merge
 * covers every event up to the end of the query. */
void gpus_look(struct gpus *gpus);

/* Call after the merge. */
void gpus_advance(struct gpus *gpus, struct collector *collector, uint64_t now_ns);

void gpus_clear(struct gpus *gpus);
