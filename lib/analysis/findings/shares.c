#include "analysis/findings/shares.h"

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
