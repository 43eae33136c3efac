/* Reads smaps for the processes that share pages, on a background thread, as often as the cost
 * allows. */
#pragma once

#include "collect/collector.h"

/* All zeros is the initial state. */
struct smaps_reader {
    struct background_task *task;
    struct smaps_batch *batch; /* the background task's data */
    bool is_running, is_done;
    bool members_changed;
    int64_t credit_ns;
    uint64_t credited_ns, started_ns, cost_ns;
};

/* Checks whether the readings have finished. Call it before deaths are noticed: if a process is
 * still alive after that, its pid was not reused during the reading. */
void smaps_reader_check(struct smaps_reader *reader);

/* Applies the finished readings, and returns whether there were any. */
bool smaps_reader_apply(struct smaps_reader *reader, struct collector *collector);

void smaps_reader_start_if_due(struct smaps_reader *reader, const struct collector *collector,
                               bool alone, uint64_t now_ns);
void smaps_reader_clear(struct smaps_reader *reader);
