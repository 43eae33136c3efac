/* The live bytes of each stack in one space, now and at a few marked instants.
 *
 * Marking costs the same however many stacks there are: a stack's level is saved only when it next
 * changes. So an instant can be marked on the chance that it will matter. */
#pragma once

#include "analysis/core/observer.h"

enum snapshot {
    SNAPSHOT_BEGIN,       /* of the latest step */
    SNAPSHOT_EARLY_BEGIN, /* of a step in the second quarter of those so far */
    SNAPSHOT_LATER_BEGIN, /* which will take its place */
    SNAPSHOT_BEFORE_DROP, /* the two begins between which the level fell most */
    SNAPSHOT_AFTER_DROP,
    SNAPSHOT_RISING_PEAK,   /* of the step or evaluation under way */
    SNAPSHOT_FIRST_PEAK,    /* of the first step */
    SNAPSHOT_HIGHEST_PEAK,  /* of the other training steps */
    SNAPSHOT_ORDINARY_PEAK, /* of one that is neither */
    SNAPSHOT_EVALUATION_PEAK,
    SNAPSHOT_COUNT,
};

/* All zeros is an empty one. */
struct stack_bytes {
    struct map by_stack;
    uint64_t clock;                    /* counts the marks that were set */
    uint8_t slots[SNAPSHOT_COUNT];     /* from 1; marks of one instant share a slot */
    uint64_t taken_at[SNAPSHOT_COUNT]; /* by slot, on that clock */
};

/* `sign` is 1 for a block that comes and -1 for one that goes. */
void stack_bytes_count(struct stack_bytes *stack_bytes, const struct stack_table *stacks,
                       const struct block *block, int sign);

void stack_bytes_snapshot(struct stack_bytes *stack_bytes, enum snapshot snapshot);

static inline void stack_bytes_copy_snapshot(struct stack_bytes *stack_bytes, enum snapshot to,
                                             enum snapshot from)
{
    stack_bytes->slots[to] = stack_bytes->slots[from];
}

/* The site that gained most from one instant to the other. It is unknown if no site gained an
 * eighth of the `expected` bytes, as when the blocks in question have no stacks. */
struct site site_that_grew_most(const struct stack_bytes *stack_bytes,
                                const struct process_context *context, enum snapshot from,
                                enum snapshot to, uint64_t expected);

/* The same, among the stacks that have none of these purposes (a set of enum purpose). */
struct site site_that_grew_most_outside(const struct stack_bytes *stack_bytes,
                                        const struct process_context *context, unsigned purposes,
                                        enum snapshot from, enum snapshot to, uint64_t expected);

struct split_gain {
    uint64_t inside, outside;
};

/* What the stacks with one of these purposes gained, and what the others did. Both are estimates
 * where small blocks were sampled. */
struct split_gain stack_bytes_split_gain(const struct stack_bytes *stack_bytes,
                                         const struct process_context *context, unsigned purposes,
                                         enum snapshot from, enum snapshot to);

void stack_bytes_clear(struct stack_bytes *stack_bytes);

/* The bytes may be negative. Stack 0 is left out. */
void add_to_stack(struct map *bytes_by_stack, uint32_t stack, double bytes);

/* Unknown if no site has more than `least` bytes. */
struct site site_with_most_bytes(const struct map *bytes_by_stack,
                                 const struct process_context *context, double least);
