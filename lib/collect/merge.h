/* Merges the events of all thread buffers in order of time.
 *
 * If one event depends on another, it was stamped after the other was published. So once the
 * collector has read the clock, every event older than that reading can be merged, because
 * everything that it depends on is visible. An event that is stamped but not yet published delays
 * nothing. No merged event depends on it, and it gets a later time when it arrives. */
#pragma once

#include "collect/collector.h"

/* No real stamp is this large. It is the horizon for a spool whose processes are all dead. */
#define END_OF_TIME (UINT64_MAX >> SPOOL_KIND_BITS)

/* Translates every published event that is older than `horizon`, a stamp that was read before this
 * call. The ends of dead processes are merged in order too. Returns the number of runs of records
 * that it merged. */
size_t merge_up_to(struct collector *collector, uint64_t horizon);
