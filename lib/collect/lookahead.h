/* Prefetches the block table's entries for upcoming records. With many live blocks, almost every
 * event misses the cache twice: first in the table's heads, and then in the slot. So slots are
 * prefetched one batch of records ahead of the translation, and heads two batches ahead. Nothing
 * here affects the result. */
#pragma once

#include "collect/block_table.h"
#include "spool/reader.h"

#define LOOKAHEAD_BATCH 32

struct lookahead {
    struct record_run unseen;
    const uint64_t *batch; /* the start of the last batch seen, which ends at `unseen` */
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
