/* The distribution of block sizes: for each size, how many blocks are at most that large. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CDF_MAX_POINTS 1000

struct cdf_point {
    uint64_t size, blocks;
};

/* The points are packed, since a job may leave 100,000 processes with three curves each.
 * All zeros is a curve without points; free(packed) ends it. */
struct cdf {
    uint8_t *packed;
    size_t length;
};

/* Takes every distinct size in rising order, each with its running count. Of more than
 * CDF_MAX_POINTS it keeps a part, spread along the curve, with the smallest and the largest. */
struct cdf cdf_make(const struct cdf_point *points, size_t count);

/* Returns the number of points. */
size_t cdf_unpack(const struct cdf *cdf, struct cdf_point points[CDF_MAX_POINTS]);

/* The share of blocks, from 0 to 1, that are at most this large. */
double cdf_share_up_to(const struct cdf_point *points, size_t count, double size);

/* The first size that covers half the blocks. There must be a point. */
uint64_t cdf_median(const struct cdf_point *points, size_t count);
