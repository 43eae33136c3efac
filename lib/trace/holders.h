/* A summary of the blocks that made up a peak. Checkpoints carry it, so that a peak can still be
 * explained after its events have been overwritten. */
#pragma once

#include "trace/ledger.h"
#include "trace/stacks.h"

/* Those blocks of a space's peak that have the same origin and the same lifetime. */
struct holder {
    struct origin origin;
    struct tally blocks;
    uint64_t peak_last_block; /* tells which peak is meant */
    uint16_t space;
    uint8_t updates; /* updates_lived() at their free, or at the process's end */
    bool is_freed;   /* false only in a process that ended before the checkpoint */
};

/* It starts as all zeros. */
struct holders {
    ARRAY(struct holder) list;
};

/* Keeps the origins of the `most` largest, and merges the others by space and lifetime. */
void holders_trim(struct holders *holders, size_t most);

/* If `stacks` is given, the frames that the holders refer to are written too, because a checkpoint
 * has no stack table for a process that has ended. Reading adds them to the table. */
void put_holders(struct buffer *buffer, const struct holders *holders,
                 const struct stack_table *stacks);
void get_holders(struct cursor *cursor, const struct process *process, struct stack_table *stacks,
                 struct holders *holders);
