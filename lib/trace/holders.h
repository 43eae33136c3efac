/* Who held a peak, for when the events that would tell are no longer in the trace. */
#pragma once

#include "trace/ledger.h"
#include "trace/stacks.h"

/* Those blocks of a space's peak that have one origin and one fate. */
struct holder {
    struct origin origin;
    struct tally blocks;
    uint64_t peak_last_block; /* tells which peak is meant */
    uint16_t space;
    uint8_t updates; /* updates_lived() by their free, or by the process's end */
    bool is_freed;   /* false only in a process that ended before the checkpoint */
};

/* All zeros is an empty list. */
struct holders {
    ARRAY(struct holder) list;
};

/* Keeps the origins of so many of the largest, and merges the others by space and fate. */
void holders_trim(struct holders *holders, size_t most);

/* With `stacks`, what the holders need of that table is written too, since no other copy of it
 * survives an ended process. Reading then adds it to the table. */
void put_holders(struct buffer *buffer, const struct holders *holders,
                 const struct stack_table *stacks);
void get_holders(struct cursor *cursor, const struct process *process, struct stack_table *stacks,
                 struct holders *holders);
