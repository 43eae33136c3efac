/* Walks the page tables of the processes that share pages, as often as their cost allows. */
#pragma once

#include "collect/collector.h"

/* All zeros is a new one. */
struct walks {
    struct background_task *background_task;
    struct sweep *sweep; /* the errand's data */
    bool is_out, is_back;
    bool members_changed;
    int64_t credit_ns;
    uint64_t credited_ns, sent_ns, cost_ns;
};

/* Call before deaths are noticed: a process that is alive after that is the one that was walked. */
void walks_look(struct walks *walks);

/* Returns whether there were any. */
bool walks_take_results(struct walks *walks, struct collector *collector);

void walks_send_if_due(struct walks *walks, const struct collector *collector, bool alone,
                       uint64_t now_ns);
void walks_clear(struct walks *walks);
