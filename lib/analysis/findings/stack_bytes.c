#include "analysis/findings/stack_bytes.h"

#include "analysis/core/sample_weight.h"
#include "base/amounts.h"
#include "steps/purpose.h"

#define LEAST_PART_TO_BLAME 8

struct stack_share {
    uint64_t stack;
    double bytes;
};

struct site_share {
    uint64_t hash;
    struct site site;
    double bytes;
};

void shares_add(struct map *shares, uint32_t stack, double bytes)
{
    if (stack)
        MAP_INSERT(struct stack_share, shares, stack)->bytes += bytes;
}

struct site largest_share(const struct map *shares, const struct process_context *context,
                          double least)
{
    struct map by_site = {0};
    struct site_share best = {.bytes = least};

    MAP_FOR_EACH(struct stack_share, share, shares) {
        struct site site = locate_site(context->locator, context->process, (uint32_t)share->stack);
        struct site_share *sum = MAP_INSERT(struct site_share, &by_site, site_hash(&site));
        sum->site = site;
        sum->bytes += share->bytes;
    }
    /* A tie goes by the names, since the map's order differs from run to run. */
    MAP_FOR_EACH(struct site_share, sum, &by_site) {
        if (sum->bytes > best.bytes ||
            (best.hash && sum->bytes == best.bytes && site_compare(&sum->site, &best.site) < 0))
            best = *sum;
    }
    map_clear(&by_site);
    return best.site;
}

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

struct site holdings_gainer_outside(const struct holdings *holdings,
                                    const struct process_context *context, unsigned purposes,
                                    enum mark from, enum mark to, uint64_t expected)
{
    struct purposes known = {0};
    struct map shares = {0};

    MAP_FOR_EACH(struct holding, holding, &holdings->by_stack) {
        uint64_t gain = bytes_at(holdings, holding, to) - bytes_at(holdings, holding, from);
        uint32_t stack = (uint32_t)holding->stack;

        if (gain &&
            !(purposes && (purpose_of(&known, &context->process->stacks, stack) & purposes)))
            shares_add(&shares, stack, (double)(int64_t)gain);
    }
    struct site site = largest_share(&shares, context, (double)expected / LEAST_PART_TO_BLAME);
    map_clear(&shares);
    purposes_clear(&known);
    return site;
}

struct site holdings_gainer(const struct holdings *holdings, const struct process_context *context,
                            enum mark from, enum mark to, uint64_t expected)
{
    return holdings_gainer_outside(holdings, context, 0, from, to, expected);
}

struct split_gain holdings_split_gain(const struct holdings *holdings,
                                      const struct process_context *context, unsigned purposes,
                                      enum mark from, enum mark to)
{
    struct purposes known = {0};
    uint64_t before[2] = {0}, after[2] = {0};

    MAP_FOR_EACH(struct holding, holding, &holdings->by_stack) {
        bool is_inside =
            purpose_of(&known, &context->process->stacks, (uint32_t)holding->stack) & purposes;

        before[is_inside] += bytes_at(holdings, holding, from);
        after[is_inside] += bytes_at(holdings, holding, to);
    }
    purposes_clear(&known);
    return (struct split_gain){.inside = excess_of(after[true], before[true]),
                               .outside = excess_of(after[false], before[false])};
}

void holdings_clear(struct holdings *holdings)
{
    map_clear(&holdings->by_stack);
    *holdings = (struct holdings){0};
}
