#include "analysis/findings/holdings.h"

#include "analysis/core/sample_weight.h"
#include "analysis/findings/shares.h"
#include "base/amounts.h"
#include "steps/purpose.h"

#define LEAST_PART_TO_BLAME 8

struct holding {
    uint64_t stack;
    uint64_t changed_at; /* on the clock of the marks */
    uint64_t bytes;
    uint64_t saved[MARK_COUNT]; /* by slot; good if the slot was taken by changed_at */
};

void holdings_count(struct holdings *holdings, const struct stack_table *stacks,
                    const struct block *block, int sign)
{
    struct holding *holding = MAP_INSERT(struct holding, &holdings->by_stack, block->origin.stack);

    if (holding->changed_at != holdings->clock) {
        for (size_t slot = 0; slot < MARK_COUNT; slot++) {
            if (holdings->taken_at[slot] > holding->changed_at)
                holding->saved[slot] = holding->bytes;
        }
        holding->changed_at = holdings->clock;
    }
    holding->bytes += (uint64_t)sign * weighted_size(stacks, block);
}

void holdings_mark(struct holdings *holdings, enum mark mark)
{
    unsigned used = 1;

    holdings->slots[mark] = 0;
    for (size_t i = 0; i < MARK_COUNT; i++)
        used |= 1U << holdings->slots[i];

    int slot = __builtin_ctz(~used);
    holdings->slots[mark] = (uint8_t)slot;
    holdings->taken_at[slot - 1] = ++holdings->clock;
}

static uint64_t bytes_at(const struct holdings *holdings, const struct holding *holding,
                         enum mark mark)
{
    if (!holdings->slots[mark])
        return 0;
    size_t slot = holdings->slots[mark] - 1U;
    return holdings->taken_at[slot] > holding->changed_at ? holding->bytes : holding->saved[slot];
}

struct site holdings_gainer(const struct holdings *holdings, const struct process_context *context,
                            enum mark from, enum mark to, uint64_t expected)
{
    struct map shares = {0};

    MAP_FOR_EACH(struct holding, holding, &holdings->by_stack) {
        uint64_t gain = bytes_at(holdings, holding, to) - bytes_at(holdings, holding, from);
        if (gain)
            shares_add(&shares, (uint32_t)holding->stack, (double)(int64_t)gain);
    }
    struct site site = largest_share(&shares, context, (double)expected / LEAST_PART_TO_BLAME);
    map_clear(&shares);
    return site;
}

uint64_t holdings_gain_outside_operators(const struct holdings *holdings,
                                         const struct process_context *context, enum mark from,
                                         enum mark to)
{
    struct purposes purposes = {0};
    uint64_t before = 0, after = 0;

    MAP_FOR_EACH(struct holding, holding, &holdings->by_stack) {
        if (purpose_of(&purposes, &context->process->stacks, (uint32_t)holding->stack) &
            PURPOSE_OPERATOR)
            continue;
        before += bytes_at(holdings, holding, from);
        after += bytes_at(holdings, holding, to);
    }
    purposes_clear(&purposes);
    return excess_of(after, before);
}

void holdings_clear(struct holdings *holdings)
{
    map_clear(&holdings->by_stack);
    *holdings = (struct holdings){0};
}
