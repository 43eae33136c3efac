/* Asks NVML about the cards that the job uses, and finds its processes in the answers. */
#pragma once

#include "collect/collector.h"

/* All zeros is a new one. NVML is not opened until a process has a device. */
struct cards {
    struct errand *errand;
    struct inquiry *inquiry; /* the errand's data */
    bool is_out, is_back, is_hopeless;
    uint64_t inquiries, due_ns, cost_ns;
};

/* Call before the round's clock is read, so that the ledger then covers the whole reading. */
void cards_look(struct cards *cards);

/* Call after the merge. */
void cards_advance(struct cards *cards, struct collector *collector, uint64_t now_ns);

void cards_clear(struct cards *cards);
