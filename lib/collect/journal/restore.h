/* Reads the journal, so that a recovery starts where the collector last committed. */
#pragma once

#include "collect/collector.h"

/* Restores a new collector to its last commit, except that it does not open the processes' spool
 * files. The numbers of the processes that have ended are added to `ended` as keys. Returns false
 * if the journal is older than the last chunks that were returned. */
bool journal_restore(struct collector *collector, struct map *ended);
