/* Lists the processes whose rank variables differ from those that they inherited. */
#pragma once

#include "collect/family/state.h"

void note_rank_claims(struct collector *collector);

/* Call this for a new process. `index` is its position in the collector's list. */
void inherit_rank_variables(struct collector *collector, size_t index,
                            struct family_member *member);
