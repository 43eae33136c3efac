/* A table of many blocks misses the cache twice at almost every event: in its index, and then in
 * the slot. So the misses are started early, for a batch of records at a time: those in the slots
 * one batch ahead of the translation, and those in the index two. Nothing here affects the result.
 */
#pragma once

#include "collect/block_table.h"
#include "spool/reader.h"

#define LOOKAHEAD_BATCH 32

struct lookahead {
    struct record_run unseen;
    const uint64_t *batch; /* the last that was seen, which ends there */
    size_t count;
    size_t heads[LOOKAHEAD_BATCH];
};

static inline void lookahead_begin(struct lookahead *ahead, struct record_run run)
{
    ahead->unseen = run;
    ahead->count = 0;
}

/* `at` is the next record to be translated. Returns the one at which to call again. */
const uint64_t *look_ahead(struct lookahead *ahead, const struct block_table *table,
                           const uint64_t *at, uint64_t last_stamp);
