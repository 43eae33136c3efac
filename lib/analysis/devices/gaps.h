/* The gaps in a pool's segments: the addresses that lie in a segment and in no block.
 *
 * Blocks may overlap, as those of a pool inside a pool do, and may outlive their segment. A change
 * costs two hash updates, and most cancel out before anyone measures. Measuring costs the logarithm
 * of the live blocks for each change that is left. */
#pragma once

#include <stdbool.h>

#include "base/map.h"

/* From `start` to the address before `end`. No extent is empty or starts at 0. */
struct address_span {
    uint64_t start, end;
};

/* All zeros is an empty one. */
struct gaps {
    struct gap_node *root;
    struct map changes; /* not yet in the tree */
    uint64_t random;
};

struct gap_sizes {
    uint64_t total, largest;
};

/* `sign` is 1 for one that comes and -1 for one that goes. A gap runs on from one segment into the
 * next only if both join. */
void gaps_count_segment(struct gaps *gaps, struct address_span span, bool joins, int sign);
void gaps_count_block(struct gaps *gaps, struct address_span span, int sign);

struct gap_sizes gaps_measure(struct gaps *gaps);
void gaps_clear(struct gaps *gaps);
