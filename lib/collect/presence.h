/* Whether a process can still write to its file in the spool. */
#pragma once

#include "collect/collector.h"

bool is_present(const struct collector *collector, struct tracked *process);

/* Whether its pid means the same here. */
bool has_our_pids(const struct tracked *process);

/* Whether a later member has its pid. */
bool has_successor(const struct collector *collector, const struct tracked *process);
