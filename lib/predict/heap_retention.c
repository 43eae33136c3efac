#include "predict/heap_retention.h"

#include <math.h>

#include "base/amounts.h"

#define ALWAYS_MAPPED_BYTES (32.0 * MIB) /* glibc's DEFAULT_MMAP_THRESHOLD_MAX */
/* A program with fewer kinds of growing blocks leaves holes that the next block fits. */
#define LEAST_KINDS 32
/* Holes can outweigh the blocks around them: a quarter of the bytes in the heap do all the harm. */
#define HOLES_PER_BLOCK 4
/* With PyTorch it was 0.41 to 0.75, and mostly under 0.5. */
#define USUAL_SHARE 0.56
#define LEAST_USUAL_SHARE 0.4
#define LARGEST_SHARE 2
/* Runs that differ by this much count as much as the usual share. */
#define USUAL_WEIGHT (256.0 * MIB)

double exposed_share(const struct alignment *alignment, double value)
{
    double all = 0, in_heap = 0;
    size_t kinds = 0;

    for (size_t i = 0; i < alignment->blocks.count; i++) {
        const struct block_trend *block = &alignment->blocks.items[i];
        double size = trend_at(&block->size, value);

        if (size <= fmax(trend_at(&block->size, 0), 0))
            continue;
        kinds++;
        all += block->count * size;
        in_heap += size < ALWAYS_MAPPED_BYTES ? block->count * size : 0;
    }
    return kinds < LEAST_KINDS ? 0 : fmin(HOLES_PER_BLOCK * in_heap / all, 1);
}

double holeyness(double hole_bytes, double exposed_bytes)
{
    double usual = LEAST_USUAL_SHARE * exposed_bytes;

    return hole_bytes < usual ? hole_bytes / usual : 1;
}

double kept_share(double gap_growth, double exposed_growth, double holeyness)
{
    double exposed = fmax(exposed_growth, 0);
    double kept = fmin(fmax(gap_growth, 0), LARGEST_SHARE * exposed);
    double weight = USUAL_WEIGHT * USUAL_WEIGHT;

    /* Least squares through this point and the usual one. */
    return (kept * exposed + holeyness * USUAL_SHARE * weight) / (exposed * exposed + weight);
}
