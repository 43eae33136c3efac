#include "analysis/core/timing.h"

#include <stdlib.h>

#include "base/statistics.h"

struct step_kind_count {
    uint64_t kind_plus_1;
    uint64_t steps;
};

/* Returns the kind "train" if any step has it, and otherwise the commonest kind. */
static uint32_t timed_kind(const struct model *model, const struct process_model *process)
{
    uint32_t train = names_find(&model->names, "train"), commonest = 0;
    struct map counts = {0};
    uint64_t most = 0;

    for (size_t i = 0; i < process->steps.count && most < UINT64_MAX; i++) {
        uint32_t kind = process->steps.items[i].kind;
        uint64_t steps = ++MAP_INSERT(struct step_kind_count, &counts, kind + 1ULL)->steps;

        if (kind == train || steps > most) {
            most = kind == train ? UINT64_MAX : steps;
            commonest = kind;
        }
    }
    map_clear(&counts);
    return commonest;
}

/* A step that was still open when the process ended either includes the exit or was cut short, so
 * it is not timed. */
static bool is_timed(const struct process_model *process, const struct step *step, uint32_t kind)
{
    return step->kind == kind && !step->cut && step->index != process->end_step;
}

/* Returns how many steps are warm-up: the first, and those right after it that take over 1.5 times
 * the median. Beyond the first, they are at most a quarter of the steps. A single step is not
 * warm-up. */
static size_t warm_up_of(const uint64_t *durations, size_t count)
{
    uint64_t *sorted =
        memcpy(must_calloc(count, sizeof(*sorted)), durations, count * sizeof(*sorted));
    uint64_t median = median_of(sorted, count);
    size_t warm_up = count > 1;

    while (warm_up < count / 4 && durations[warm_up] > median + median / 2)
        warm_up++;
    free(sorted);
    return warm_up;
}

struct step_timing time_steps(const struct model *model, const struct process_model *process,
                              uint64_t batch_size)
{
    struct step_timing timing = {.batch_size = batch_size};
    const struct step *steps = process->steps.items;
    uint32_t kind = timed_kind(model, process);
    ARRAY(uint64_t) durations = {0};

    for (size_t i = 0; i < process->steps.count; i++) {
        if (is_timed(process, &steps[i], kind))
            ARRAY_PUSH(durations, steps[i].duration_us);
    }
    if (!durations.count)
        return timing;
    if (steps[0].index == 0 && !process->wrapped)
        timing.warm_up_steps = (uint32_t)warm_up_of(durations.items, durations.count);
    for (size_t i = 0, timed = 0; i < process->steps.count; i++) {
        if (!is_timed(process, &steps[i], kind))
            continue;
        if (timed++ < timing.warm_up_steps) {
            timing.warm_up_us += steps[i].duration_us;
        } else if (!timing.steps++ || steps[i].duration_us > timing.longest_us) {
            timing.longest_us = steps[i].duration_us;
            timing.longest_step = steps[i].index;
        }
    }

    uint64_t *steady = durations.items + timing.warm_up_steps;
    timing.median_us = median_of(steady, timing.steps);
    timing.low_us = sorted_percentile(steady, timing.steps, 10);
    timing.high_us = sorted_percentile(steady, timing.steps, 90);
    if (timing.median_us)
        timing.samples_per_second = 1e6 * (double)batch_size / (double)timing.median_us;
    free(durations.items);
    return timing;
}
