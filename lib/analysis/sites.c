#include "analysis/sites.h"

#include <stdlib.h>

static void tally_add(struct tally *sum, struct tally part)
{
    sum->count += part.count;
    sum->bytes += part.bytes;
}

void share_add(struct share *sum, const struct share *part)
{
    sum->at_peak_bytes += part->at_peak_bytes;
    tally_add(&sum->allocations, part->allocations);
    for (int class_id = 0; class_id < CLASS_COUNT; class_id++)
        tally_add(&sum->classes[class_id], part->classes[class_id]);
    sum->peak_is_estimated |= part->peak_is_estimated;
    sum->totals_are_estimated |= part->totals_are_estimated;
}

static int larger_first(uint64_t a, uint64_t b)
{
    return (a < b) - (a > b);
}

int share_compare(const struct share *a, const struct share *b)
{
    int order = larger_first(a->at_peak_bytes, b->at_peak_bytes);

    if (!order)
        order = larger_first(a->allocations.bytes, b->allocations.bytes);
    return order ? order : larger_first(a->allocations.count, b->allocations.count);
}

int site_row_order(const void *left, const void *right)
{
    const struct site_row *a = left, *b = right;
    int order = share_compare(&a->share, &b->share);

    return order ? order : site_compare(&a->site, &b->site);
}

void sites_free(struct sites *sites)
{
    if (!sites)
        return;
    for (int by = 0; by < GROUPING_COUNT; by++)
        free(sites->groups[by].items);
    if (sites->listing) {
        free(sites->listing->text.items);
        free(sites->listing->lines.items);
    }
    free(sites->listing);
    free(sites->calls.items);
    free(sites->callers.items);
    free(sites->rows.items);
    free(sites);
}
