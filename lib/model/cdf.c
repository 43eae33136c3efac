#include "model/cdf.h"

#include <math.h>
#include <string.h>

#include "base/bytes.h"
#include "base/memory.h"

/* Divides the curve into CDF_MAX_POINTS - 1 intervals, and returns the one that holds this point.
 * Progress along both axes counts, so that thinning the curve loses neither a very common size nor
 * the few large blocks. */
static unsigned interval_of(struct cdf_point point, struct cdf_point last)
{
    double by_size = log1p((double)point.size) / log1p((double)last.size);
    double by_count = (double)point.blocks / (double)last.blocks;

    return (unsigned)((by_size + by_count) / 2 * (CDF_MAX_POINTS - 2));
}

struct cdf cdf_make(const struct cdf_point *points, size_t count)
{
    struct buffer packed = {0};
    struct cdf_point previous = {0};
    unsigned next_interval = 0;

    if (!count)
        return (struct cdf){0};
    for (size_t i = 0; i < count; i++) {
        if (count > CDF_MAX_POINTS && i + 1 < count) {
            unsigned interval = interval_of(points[i], points[count - 1]);
            if (interval < next_interval)
                continue;
            next_interval = interval + 1;
        }
        put_varint(&packed, points[i].size - previous.size);
        put_varint(&packed, points[i].blocks - previous.blocks);
        previous = points[i];
    }
    struct cdf cdf = {memcpy(must_calloc(packed.size, 1), packed.bytes, packed.size), packed.size};
    buffer_clear(&packed);
    return cdf;
}

size_t cdf_unpack(const struct cdf *cdf, struct cdf_point points[CDF_MAX_POINTS])
{
    struct cdf_point point = {0};
    size_t count = 0;

    if (!cdf->length)
        return 0;
    for (struct cursor packed = cursor_over(cdf->packed, cdf->length); cursor_has_more(&packed);) {
        point.size += get_varint(&packed);
        point.blocks += get_varint(&packed);
        points[count++] = point;
    }
    return count;
}

double cdf_share_up_to(const struct cdf_point *points, size_t count, double size)
{
    size_t covered = 0;

    while (covered < count && (double)points[covered].size <= size)
        covered++;
    return covered ? (double)points[covered - 1].blocks / (double)points[count - 1].blocks : 0;
}

uint64_t cdf_median(const struct cdf_point *points, size_t count)
{
    size_t i = 0;

    while (points[i].blocks < points[count - 1].blocks - points[i].blocks)
        i++;
    return points[i].size;
}
