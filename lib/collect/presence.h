/* Finds out whether a process is still alive, and so can still write to its file in the spool. */
#pragma once

#include "collect/collector.h"

bool holds_spool_file(const struct collector *collector, struct tracked *process);

/* Whether the process is in the collector's pid namespace. */
bool has_our_pids(const struct tracked *process);

/* Whether a later member has the same pid, as it does after an exec. */
bool has_successor(const struct collector *collector, const struct tracked *process);
