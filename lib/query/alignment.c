#include "query/alignment.h"

#include <stdlib.h>

/* The largest table that an alignment may use. Beyond it, as in a stripped library whose sites all
 * lack a function, only identical sites are paired. */
#define MOST_CELLS (1U << 22)

bool sources_conflict(const struct site *a, const struct site *b)
{
    if (!a->source || !b->source)
        return false;

    size_t a_length = strlen(a->source), b_length = strlen(b->source);
    size_t shorter = a_length < b_length ? a_length : b_length, head = 0, tail = 0;
    while (head < shorter && a->source[head] == b->source[head])
        head++;
    while (head + tail < shorter &&
           a->source[a_length - 1 - tail] == b->source[b_length - 1 - tail])
        tail++;
    /* Lines that assign to the same name never conflict, however the rest has changed. */
    return head < strcspn(a->source, "=") && 3 * (head + tail) < 2 * shorter;
}

static float ratio_of(uint64_t a, uint64_t b)
{
    return a == b ? 1 : a < b ? (float)a / (float)b : (float)b / (float)a;
}

static uint64_t mean_size(const struct tally *blocks)
{
    return blocks->count ? blocks->bytes / blocks->count : 0;
}

static bool same_place(const struct site *a, const struct site *b)
{
    return a->line == b->line && a->offset == b->offset;
}

/* Scores how likely two rows are to be the same line. A change of batch size keeps a line's number
 * of blocks, and a change in the number of steps keeps their size, so either counts. */
static float likeness(const struct site_row *a, const struct site_row *b)
{
    const struct tally *x = &a->share.allocations, *y = &b->share.allocations;
    float score = ratio_of(x->count, y->count) + ratio_of(mean_size(x), mean_size(y));

    if (sources_conflict(&a->site, &b->site))
        return 0;
    score += (float)(2 * (x->count == y->count) + 2 * (mean_size(x) == mean_size(y)) +
                     same_place(&a->site, &b->site) + (a->site.source && b->site.source));
    return score >= 1 || !site_is_known(&a->site) ? score : 0;
}

static void pair_equal_places(size_t *partners, const struct site_row *const *base,
                              size_t base_count, const struct site_row *const *now,
                              size_t now_count)
{
    for (size_t i = 0, k = 0; i < base_count && k < now_count;) {
        int order = site_compare(&base[i]->site, &now[k]->site);
        if (!order)
            partners[i] = k;
        i += order <= 0;
        k += order >= 0;
    }
}

static float larger(float a, float b)
{
    return a > b ? a : b;
}

size_t *align_lines(const struct site_row *const *base, size_t base_count,
                    const struct site_row *const *now, size_t now_count)
{
    size_t *partners = must_calloc(base_count, sizeof(*partners)), width = now_count + 1;

    for (size_t i = 0; i < base_count; i++)
        partners[i] = NO_PARTNER;
    if (base_count > MOST_CELLS / width) {
        pair_equal_places(partners, base, base_count, now, now_count);
        return partners;
    }

    /* best[i * width + k] is the score of the best pairing of the lines from i and from k on. */
    float *best = must_calloc((base_count + 1) * width, sizeof(*best));
    for (size_t i = base_count; i--;) {
        for (size_t k = now_count; k--;) {
            float *cell = &best[i * width + k];
            *cell =
                larger(larger(cell[1], cell[width]), cell[width + 1] + likeness(base[i], now[k]));
        }
    }
    for (size_t i = 0, k = 0; i < base_count && k < now_count;) {
        const float *cell = &best[i * width + k];
        if (*cell == cell[1])
            k++;
        else if (*cell == cell[width])
            i++;
        else
            partners[i++] = k++;
    }
    free(best);
    return partners;
}
