/* Finds out how a traced process ended if it did not announce its end, as when it was killed. */
#pragma once

#include "collect/family/state.h"

void endings_begin(const struct collector *collector, const struct tracked *process,
                   struct family_member *member);

/* Applies this poll's events from the log, and examines each process that has just been seen
 * dead. */
void endings_examine(struct collector *collector);

void endings_forget(struct family_member *member);
