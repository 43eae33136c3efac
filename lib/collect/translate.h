/* Turns a thread buffer's records, which refer to addresses, into the trace's events, which refer
 * to blocks. */
#pragma once

#include "collect/collector.h"

/* Translates the records of a run, up to the first whose stamp is past `last_stamp`, or until the
 * frame is full. It always translates at least one. It marks the spool as damaged if a record is
 * invalid. */
void translate_run(struct collector *collector, struct tracked_thread *thread,
                   struct record_run run, uint64_t last_stamp);
