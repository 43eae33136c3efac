/* Adds up one process's blocks by space and by origin, which is a stack and a range. This works
 * with ids alone, so that names are looked up only once for each origin. */
#pragma once

#include "analysis/core/observer.h"
#include "model/sites.h"

/* The blocks of one origin in one space. */
struct origin_share {
    struct origin origin;
    struct share counted; /* what the trace records with this origin */
    /* The same, after the small host blocks that have no stack are shared out among the sampled
     * stacks. */
    struct share estimated;
    uint32_t row; /* its site's index, which sites_make_tables() sets */
};

struct origin_shares {
    ARRAY(struct origin_share) list;
};

/* All zeros is an empty counter. */
struct origin_counter {
    struct map by_key, samples;
    /* The entry that was used last, or NULL. Most blocks have the same origin as the one before. */
    struct origin_counts *latest;
    /* Freed blocks that are still to be classified, but whose part of the peak has already come
     * from a checkpoint. */
    struct map counted_by_checkpoint;
};

void origins_add_block(struct origin_counter *counter, const struct process_context *context,
                       const struct classified_block *classified);

/* After missing events, replaces each origin's part of the peaks with what the checkpoint
 * records. */
void origins_take_holders(struct origin_counter *counter, const struct process_context *context);

/* Returns a list for each of the process's spaces, which adds up to that space's figures. The
 * caller frees the lists and the array. This clears the counter. */
struct origin_shares *origins_finish(struct origin_counter *counter,
                                     const struct process_context *context,
                                     const struct process_model *process);
