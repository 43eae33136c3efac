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

/* A radix selection: it keeps the values that share the answer's highest byte, then those that
 * share its next byte, and so on. */
uint64_t value_of_rank(uint64_t *values, size_t count, size_t rank)
{
    uint64_t differing = 0;

    for (size_t i = 0; i < count; i++)
        differing |= values[i] ^ values[0];
    for (int shift = 56; shift >= 0; shift -= 8) {
        if (!(uint8_t)(differing >> shift))
            continue;

        size_t with_byte[256] = {0}, byte = 0, kept = 0;
        for (size_t i = 0; i < count; i++)
            with_byte[(uint8_t)(values[i] >> shift)]++;
        while (rank >= with_byte[byte])
            rank -= with_byte[byte++];
        for (size_t i = 0; i < count; i++) {
            if ((uint8_t)(values[i] >> shift) == byte)
                values[kept++] = values[i];
        }
        count = kept;
    }
    return values[0];
}

uint64_t sorted_percentile(const uint64_t *values, size_t count, unsigned percent)
{
    size_t rank = (count * percent + 99) / 100;

    return values[rank ? rank - 1 : 0];
}
