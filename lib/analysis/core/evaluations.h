/* Keeps the list of a process's evaluations, and each space's levels during them. */
#pragma once

#include "analysis/core/space_tracker.h"

void evaluation_begin(struct stepping *stepping, const struct space_tracker *spaces, size_t count,
                      const struct moment *now);

/* Call evaluation_note() after each change of a level. Neither records anything unless an
 * evaluation in the scope is in progress. */
void evaluation_note(struct stepping *stepping, const struct space_tracker *spaces, size_t count);
void evaluation_end(struct stepping *stepping, uint64_t end_us, bool unfinished);
