/* Adds up one process's blocks by space and origin, with no names. */
#pragma once

#include "analysis/core/observer.h"
#include "model/sites.h"

/* The blocks of one origin in one space. */
struct origin_share {
    struct origin origin;
    struct share counted;   /* the blocks that have this origin in the trace */
    struct share estimated; /* with a sample's part of the small blocks that have no stack */
    uint32_t row;           /* the caller's */
};

struct origin_shares {
    ARRAY(struct origin_share) list;
};

/* All zeros is an empty one. */
struct origin_counter {
    struct map by_key, samples;
    struct origin_counts *latest;     /* or NULL; most blocks are like the one before */
    struct map counted_by_checkpoint; /* freed blocks that a checkpoint has counted, and are yet to
                                         settle */
};

void origins_add_block(struct origin_counter *counter, const struct process_context *context,
                       const struct classified_block *classified);

/* Takes from a checkpoint who held each peak, in place of what the events so far have told. */
void origins_take_holders(struct origin_counter *counter, const struct process_context *context);

/* A list for each of the process's spaces, which adds up to that space's figures. The caller frees
 * the lists and the array. Clears the tallier. */
struct origin_shares *origins_finish(struct origin_counter *counter,
                                     const struct process_context *context,
                                     const struct process_model *process);
