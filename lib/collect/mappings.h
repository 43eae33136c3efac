/* The records of mmap, munmap and mremap, which name ranges rather than blocks.
 *
 * Unmapping a part of a block replaces it with what remains, as a realloc would. */
#pragma once

#include "collect/collector.h"

/* Returns false if the record makes no sense. */
bool translate_mapping(struct collector *collector, struct tracked_lane *lane,
                       const uint64_t *record);
