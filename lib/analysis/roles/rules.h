/* The rules of docs/internals/steps.md, which give a role to each block of a pool's peak. */
#pragma once

#include "model/model.h"
#include "steps/purpose.h"

/* Blocks of the peak that have one stack and one fate. Several come only from a checkpoint. */
struct peak_blocks {
    struct tally blocks;
    uint32_t stack;
    uint16_t purpose;
    uint8_t updates,
        begins; /* iterations and step begins that they lived through: 0, 1, or 2 for more */
    bool is_freed;
};

/* All zeros is a new one. */
struct role_evidence {
    ARRAY(struct peak_blocks) at_peak;
    struct map backward;             /* the sizes that backward passes made */
    uint64_t updates, backward_ends; /* a rest follows each backward pass */
    bool is_in_backward;
};

/* Call for every block of the pool. */
void evidence_note_made(struct role_evidence *evidence, uint64_t size, unsigned purpose);
void evidence_note_freed(struct role_evidence *evidence, uint64_t size, unsigned purpose);

/* An optimizer has stepped, so what the backward pass has left is gradients. */
void evidence_note_update(struct role_evidence *evidence);

/* After missing events, before the live blocks are counted anew. */
void evidence_forget_live(struct role_evidence *evidence);

void evidence_clear(struct role_evidence *evidence);

/* The roles add up to the space's peak. */
struct roles roles_assign(struct role_evidence *evidence, const struct space_model *space,
                          const struct process *ledger);
