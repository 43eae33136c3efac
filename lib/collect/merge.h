/* Puts the events of all lanes in order.
 *
 * An event that depends on another was stamped after the other was published. So once the clock has
 * been read, every event older than that reading has all that it depends on in view, and can be
 * merged. An event that is stamped but not yet published holds nothing up: nothing merged depends
 * on it, and it takes a later time when it comes. */
#pragma once

#include "collect/collector.h"

/* No clock reaches this. It is the horizon for a spool whose processes are all dead. */
#define END_OF_TIME (UINT64_MAX >> SPOOL_KIND_BITS)

/* Translates every published event older than `horizon`, a stamp that was read before this call.
 * Dead processes end in their turn. Returns the number of runs that it took. */
size_t merge_up_to(struct collector *collector, uint64_t horizon);
