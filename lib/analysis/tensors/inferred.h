/* Guesses the roles of a peak's blocks from their stacks, sizes and lifetimes, by the rules in
 * docs/internals/tensors.md. This serves only where the framework could not be asked: TensorFlow, a
 * PyTorch without the probe, and traces of format 1. */
#pragma once

#include "analysis/tensors/tables.h"

/* What is known about one pool. All zeros is a new one. */
struct role_evidence {
    struct map backward;             /* the blocks that backward passes allocated, by size */
    uint64_t updates, backward_ends; /* how many updates and backward passes have ended */
    bool is_in_backward;
};

/* Call these for every block of the pool. */
void evidence_note_made(struct role_evidence *evidence, uint64_t size, unsigned purpose);
void evidence_note_freed(struct role_evidence *evidence, uint64_t size, unsigned purpose);

/* Call this when an optimizer has stepped. The blocks of the backward pass that are still live then
 * are gradients. */
void evidence_note_update(struct role_evidence *evidence);

/* Call this after missing events, before the live blocks are noted again. */
void evidence_forget_live(struct role_evidence *evidence);

void evidence_clear(struct role_evidence *evidence);

/* Replaces the role of each block. */
void roles_infer(struct peak_tensors *peak, const struct role_evidence *evidence,
                 const struct space_model *space, const struct process_context *context);
