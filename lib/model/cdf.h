/* A cumulative distribution of block sizes. For each size, it tells how many blocks are at most
 * that large. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CDF_MAX_POINTS 1000

struct cdf_point {
    uint64_t size, blocks;
};

/* The points are stored as varints, because a job may have 100,000 processes with three curves
 * each. A zeroed struct is an empty curve. Release it with free(packed). */
struct cdf {
    uint8_t *packed;
    size_t length;
};

/* Builds a curve from every distinct size in rising order, each with its cumulative count. If there
 * are more than CDF_MAX_POINTS, it keeps a subset that is spread along the curve and includes the
 * smallest and the largest. */
struct cdf cdf_make(const struct cdf_point *points, size_t count);

/* Returns the number of points. */
size_t cdf_unpack(const struct cdf *cdf, struct cdf_point points[CDF_MAX_POINTS]);

/* Returns the fraction of blocks, from 0 to 1, that are at most this large. */
double cdf_share_up_to(const struct cdf_point *points, size_t count, double size);

/* Returns the smallest size that at least half the blocks do not exceed. `count` must not be 0. */
uint64_t cdf_median(const struct cdf_point *points, size_t count);
