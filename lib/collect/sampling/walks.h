/* Reads smaps for the processes that share pages, on a background thread, as often as the cost
 * allows. */
#pragma once

#include "collect/collector.h"

/* All zeros is the initial state. */
struct walks {
    struct background_task *background_task;
    struct sweep *sweep; /* the background task's data */
    bool is_out, is_back;
    bool members_changed;
    int64_t credit_ns;
    uint64_t credited_ns, sent_ns, cost_ns;
};

/* Checks whether the readings have finished. Call it before deaths are noticed: if a process is
 * still alive after that, its pid was not reused during the reading. */
void walks_look(struct walks *walks);

/* Applies the finished readings, and returns whether there were any. */
bool walks_take_results(struct walks *walks, struct collector *collector);

void walks_send_if_due(struct walks *walks, const struct collector *collector, bool alone,
                       uint64_t now_ns);
void walks_clear(struct walks *walks);
