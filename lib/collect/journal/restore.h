/* Reads the journal, so that a recovery starts where the collector last committed. */
#pragma once

#include "collect/collector.h"

/* Restores a new collector, but for its processes' spool files. `ended` gets the numbers of those
 * that are done with, as keys. Returns false if the journal does not reach as far as the chunks
 * that were given back. */
bool journal_restore(struct collector *collector, struct map *ended);
