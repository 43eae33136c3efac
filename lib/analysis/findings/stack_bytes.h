/* The live bytes of each stack in one space, now and at a few marked instants.
 *
 * Marking costs the same however many stacks there are: a stack's level is saved only when it next
 * changes. So an instant can be marked on the chance that it will matter. */
#pragma once

#include "analysis/core/observer.h"

enum mark {
    MARK_BEGIN,       /* of the latest step */
    MARK_EARLY_BEGIN, /* of a step in the second quarter of those so far */
    MARK_LATER_BEGIN, /* which will take its place */
    MARK_BEFORE_DROP, /* the two begins between which the level fell most */
    MARK_AFTER_DROP,
    MARK_RISING_PEAK,   /* of the step or evaluation under way */
    MARK_FIRST_PEAK,    /* of the first step */
    MARK_HIGHEST_PEAK,  /* of the other training steps */
    MARK_ORDINARY_PEAK, /* of one that is neither */
    MARK_EVALUATION_PEAK,
    MARK_COUNT,
};

/* All zeros is an empty one. */
struct holdings {
    struct map by_stack;
    uint64_t clock;                /* counts the marks that were set */
    uint8_t slots[MARK_COUNT];     /* from 1; marks of one instant share a slot */
    uint64_t taken_at[MARK_COUNT]; /* by slot, on that clock */
};

/* `sign` is 1 for a block that comes and -1 for one that goes. */
void holdings_count(struct holdings *holdings, const struct stack_table *stacks,
                    const struct block *block, int sign);

void holdings_mark(struct holdings *holdings, enum mark mark);

static inline void holdings_copy_mark(struct holdings *holdings, enum mark to, enum mark from)
{
    holdings->slots[to] = holdings->slots[from];
}

/* The site that gained most from one instant to the other. It is unknown if no site gained an
 * eighth of the `expected` bytes, as when the blocks in question have no stacks. */
struct site holdings_gainer(const struct holdings *holdings, const struct process_context *context,
                            enum mark from, enum mark to, uint64_t expected);

/* The same, among the stacks that have none of these purposes (a set of enum purpose). */
struct site holdings_gainer_outside(const struct holdings *holdings,
                                    const struct process_context *context, unsigned purposes,
                                    enum mark from, enum mark to, uint64_t expected);

struct split_gain {
    uint64_t inside, outside;
};

/* What the stacks with one of these purposes gained, and what the others did. Both are estimates
 * where small blocks were sampled. */
struct split_gain holdings_split_gain(const struct holdings *holdings,
                                      const struct process_context *context, unsigned purposes,
                                      enum mark from, enum mark to);

void holdings_clear(struct holdings *holdings);

/* The bytes may be negative. Stack 0 is left out. */
void shares_add(struct map *shares, uint32_t stack, double bytes);

/* Unknown if no site has more than `least` bytes. */
struct site largest_share(const struct map *shares, const struct process_context *context,
                          double least);
