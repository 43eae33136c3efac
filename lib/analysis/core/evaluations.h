/* Keeps the list of a process's evaluations, and each space's levels during them. */
#pragma once

#include "analysis/core/space_tracker.h"

void evaluation_begin(struct step_info *step_info, const struct space_tracker *spaces, size_t count,
                      const struct moment *now);

/* Call evaluation_note() after each change of a level. Neither records anything unless an
 * evaluation in the scope is in progress. */
void evaluation_note(struct step_info *step_info, const struct space_tracker *spaces, size_t count);
void evaluation_end(struct step_info *step_info, uint64_t end_us, bool unfinished);
