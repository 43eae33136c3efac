/* Memory that malloc keeps beyond the live blocks.
 *
 * Where a program makes and frees tensors of many sizes, glibc's heap ends up full of holes, and
 * real memory grows about half again as fast as the blocks. Small runs show that share only
 * roughly, so it starts from that figure, as far as they had holes at all, and yields to larger
 * runs. Blocks from 32 MiB on are mapped singly and given back, so the share falls again where most
 * are that large. */
#pragma once

#include "predict/align.h"

/* Of the process's growth up to this value, the share that lies in a heap with holes. */
double exposed_share(const struct alignment *alignment, double value);

/* From 0, for a heap that was as good as full in this run, to 1 for one with the usual holes. */
double holeyness(double hole_bytes, double exposed_bytes);

/* Bytes kept for each exposed byte, given how both grew from the smallest run to the largest. */
double kept_share(double gap_growth, double exposed_growth, double holeyness);
