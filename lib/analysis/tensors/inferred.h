/* Gives each block of a pool's peak a role, by the rules in docs/internals/steps.md. */
#pragma once

#include "model/model.h"
#include "steps/numbering.h"
#include "steps/purpose.h"

/* Blocks of the peak that have the same stack and lifetime. Only a checkpoint gives more than one
 * at a time. */
struct peak_blocks {
    struct tally blocks;
    uint32_t stack;
    uint16_t purpose;
    /* The optimizer iterations and step beginnings that they lived through: 0, 1, or 2 for more. */
    uint8_t updates, begins;
    bool is_freed;
};

/* What is known about one pool. All zeros is a new one. */
struct role_evidence {
    ARRAY(struct peak_blocks) at_peak;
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

/* The result adds up to the space's peak. */
struct roles roles_assign(struct role_evidence *evidence, const struct space_model *space,
                          const struct stepped_process *process);
