#include "run/totals.h"

#include <stdlib.h>

struct step_total {
    uint64_t key; /* the space's index + 1 in the high half, and the steps begun in the low half */
    uint64_t bytes;
};

static uint32_t index_of(struct totals *totals, const char *space)
{
    uint32_t index = names_index(&totals->spaces, space);

    if (index == totals->of.count)
        ARRAY_PUSH(totals->of, (struct space_total){0});
    return index;
}

void totals_add_node(struct totals *totals, const struct run_node *node,
                     const struct node_sums *sums)
{
    totals->nodes++;
    totals->nodes_with_steps += sums->has_steps;
    totals->is_partial |= sums->is_partial;
    for (size_t i = 0; i < node->peaks.count; i++) {
        const struct named_peak *peak = &node->peaks.items[i];
        uint32_t index = index_of(totals, peak->space);
        struct space_total *total = &totals->of.items[index];

        total->sum_of_peaks += peak->bytes;
        total->stepless_bytes += sums->has_steps ? 0 : peak->bytes;
        if (peak->bytes > total->fullest_node_bytes)
            total->fullest_node_bytes = peak->bytes;
    }
    for (size_t i = 0; sums->has_steps && i < sums->step_peaks.count; i++) {
        const struct step_peak *peak = &sums->step_peaks.items[i];
        uint64_t index = index_of(totals, sums->sums.spaces.names.texts.items[peak->space]);

        MAP_INSERT(struct step_total, &totals->by_step, (index + 1) << 32 | peak->steps_begun)
            ->bytes += peak->bytes;
    }
}

enum peak_basis totals_basis(const struct totals *totals)
{
    if (totals->nodes <= 1)
        return BASIS_ONE_INSTANT;
    return totals->nodes_with_steps > 1 ? BASIS_BY_STEP : BASIS_NODE_PEAKS;
}

uint64_t *totals_peaks(const struct totals *totals)
{
    uint64_t *peaks = must_calloc(totals->of.count, sizeof(*peaks));

    MAP_FOR_EACH(struct step_total, step, &totals->by_step) {
        uint64_t *peak = &peaks[(step->key >> 32) - 1];
        *peak = step->bytes > *peak ? step->bytes : *peak;
    }
    for (size_t i = 0; i < totals->of.count; i++) {
        const struct space_total *total = &totals->of.items[i];

        peaks[i] += total->stepless_bytes;
        if (totals_basis(totals) != BASIS_BY_STEP)
            peaks[i] = total->sum_of_peaks;
        /* A node's peak may lie among events that have been overwritten, which the replay did not
         * see. */
        if (peaks[i] < total->fullest_node_bytes)
            peaks[i] = total->fullest_node_bytes;
    }
    return peaks;
}

void totals_clear(struct totals *totals)
{
    names_clear(&totals->spaces);
    free(totals->of.items);
    map_clear(&totals->by_step);
}
