#include "base/statistics.h"

#include "base/sorting.h"

uint64_t median_of(uint64_t *values, size_t count)
{
    if (!count)
        return 0;
    sort_u64(values, count);

    uint64_t low = values[(count - 1) / 2];
    return low + (values[count / 2] - low) / 2;
}

uint64_t sorted_percentile(const uint64_t *values, size_t count, unsigned percent)
{
    size_t rank = (count * percent + 99) / 100;

    return values[rank ? rank - 1 : 0];
}
