/* Finds which sites of two runs are the same line of code, even if edits have moved it. */
#pragma once

#include "model/sites.h"

struct site_pair {
    const struct site_row *base, *row; /* one may be NULL */
};

struct site_pairs {
    ARRAY(struct site_pair) list;
};

/* Each row of either table appears in exactly one pair. The caller frees `list.items`. */
struct site_pairs match_sites(const struct sites *base, const struct sites *now);
