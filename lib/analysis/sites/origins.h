/* Adds up one process's blocks by space and origin, with no names. */
#pragma once

#include "analysis/core/observer.h"
#include "model/sites.h"

/* The blocks of one origin in one space. */
struct holding {
    struct origin origin;
    struct share counted;   /* the blocks that have this origin in the trace */
    struct share estimated; /* with a sample's part of the small blocks that have no stack */
    uint32_t row;           /* the caller's */
};

struct holdings {
    ARRAY(struct holding) list;
};

/* All zeros is an empty one. */
struct tallier {
    struct map cells, samples;
    struct cell *latest;     /* or NULL; most blocks are like the one before */
    struct map held_already; /* freed blocks that a checkpoint has counted, and are yet to settle */
};

void tallier_settle(struct tallier *tallier, const struct process_context *context,
                    const struct classified_block *classified);

/* Takes from a checkpoint who held each peak, in place of what the events so far have told. */
void tallier_take_holders(struct tallier *tallier, const struct process_context *context);

/* A list for each of the process's spaces, which adds up to that space's figures. The caller frees
 * the lists and the array. Clears the tallier. */
struct holdings *tallier_finish(struct tallier *tallier, const struct process_context *context,
                                const struct process_model *process);
