/* Measures the gaps in a pool's segments: the addresses that lie in a segment but in no block.
 *
 * Blocks may overlap, as they do when one pool lies inside another, and may outlive their segment.
 * Adding or removing one costs two hash updates, and most of these cancel out before the next
 * measurement. A measurement takes logarithmic time for each update that is left. */
#pragma once

#include <stdbool.h>

#include "base/map.h"

/* The addresses from `start` up to, but not including, `end`. No span is empty or starts at 0. */
struct device_span {
    uint64_t start, end;
};

/* All zeros has no segments and no blocks. */
struct gaps {
    struct gap_node *root;
    struct map changes; /* by address; not yet applied to the tree */
    uint64_t random;
};

struct gap_sizes {
    uint64_t total, largest;
};

/* `sign` is 1 to add a segment or block, and -1 to remove it. A gap continues from one segment into
 * an adjacent one only if `joins` was set for both. */
void gaps_count_segment(struct gaps *gaps, struct device_span span, bool joins, int sign);
void gaps_count_block(struct gaps *gaps, struct device_span span, int sign);

struct gap_sizes gaps_measure(struct gaps *gaps);
void gaps_clear(struct gaps *gaps);
