/* The records of mmap, munmap, mremap and mprotect, which name ranges rather than blocks.
 *
 * Unmapping a part of a block replaces it with what remains, as a realloc would. A part
 * that gains or loses all access moves between `noaccess` and the other two spaces. */
#pragma once

#include "collect/collector.h"

/* Returns false if the record is invalid. */
bool translate_mapping(struct collector *collector, struct tracked_thread *thread,
                       const uint64_t *record);

/* Whether a live block of the pool lies in a mapping of that space, which may be NULL. */
bool pool_lies_in(struct tracked *process, const struct space *pool, const struct space *space);
