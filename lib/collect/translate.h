/* Turns a lane's records, which name addresses, into the trace's events, which name blocks. */
#pragma once

#include "collect/collector.h"

/* Translates the records of a run, up to the first whose stamp is past `last_stamp`, or until the
 * frame is full. It always takes the first. Marks the spool as damaged if a record makes no sense.
 */
void translate_run(struct collector *collector, struct tracked_thread_buffer *thread_buffer,
                   struct record_run run, uint64_t last_stamp);
