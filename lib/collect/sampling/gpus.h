/* Asks NVML about the cards that the job uses, and finds its processes in the answers. */
#pragma once

#include "collect/collector.h"

/* All zeros is a new one. NVML is not opened until a process has a device. */
struct gpus {
    struct background_task *background_task;
    struct inquiry *inquiry; /* the errand's data */
    bool is_out, is_back, is_hopeless;
    uint64_t inquiries, due_ns, cost_ns;
};

/* Call before the round's clock is read, so that the ledger then covers the whole reading. */
void gpus_look(struct gpus *gpus);

/* Call after the merge. */
void gpus_advance(struct gpus *gpus, struct collector *collector, uint64_t now_ns);

void gpus_clear(struct gpus *gpus);
