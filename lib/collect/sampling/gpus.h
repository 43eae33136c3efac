/* Asks NVML about the GPUs that the job uses, and finds the job's processes in the answers. */
#pragma once

#include "collect/collector.h"

/* All zeros is the initial state. NVML is not opened until a process uses a GPU. */
struct gpus {
    struct background_task *task;
    struct gpu_query *query; /* the background task's data */
    bool is_running, is_done, lacks_nvml;
    uint64_t query_count, due_ns, cost_ns;
};

/* Checks whether the query has finished. Call it before the poll reads the clock, so that the merge
 * covers every event up to the end of the query. */
void gpus_check(struct gpus *gpus);

/* Call after the merge. */
void gpus_advance(struct gpus *gpus, struct collector *collector, uint64_t now_ns);

void gpus_clear(struct gpus *gpus);
