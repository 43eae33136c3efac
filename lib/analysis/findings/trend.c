#include "analysis/findings/trend.h"

#include <stdlib.h>

#include "base/amounts.h"

#define PARTS 4 /* Each part of the run must rise, so a cache that fills up is no leak. */
#define FEWEST_STEPS 4
#define ENOUGH_STEPS 8  /* Fewer count only if they all add the same, or add a lot. */
#define FEWEST_RISES 3  /* before a drop, for it to be part of a sawtooth */
#define WARM_UP_STEPS 2 /* Gradients and optimizer state are allocated in these. */
#define WARM_UP_PART 10 /* A long run warms up for a tenth of its steps. */

/* Leaves out the last step if it never ended or if memory fell in it, because it then includes the
 * program's clean-up. */
static size_t end_of(const struct training_steps *training)
{
    const struct step_figures *steps = training->steps.items;
    size_t count = training->steps.count;

    return count - (training->last_is_open ||
                    (count > 1 && steps[count - 1].floor_bytes < steps[count - 2].floor_bytes));
}

static size_t warm_up_of(const struct training_steps *training)
{
    size_t part = training->steps.count / WARM_UP_PART;

    return !training->has_first ? 0 : part > WARM_UP_STEPS ? part : WARM_UP_STEPS;
}

static uint64_t lowest_in(const struct training_steps *training, size_t index)
{
    return training->steps.items[index].floor_bytes;
}

static bool is_near(uint64_t value, uint64_t target)
{
    return (value > target ? value - target : target - value) <= target / 10;
}

/* `kept` has `rises` + 1 values, and none is less than the one before it. */
static bool rises_throughout(const uint64_t *kept, size_t rises)
{
    size_t parts = rises < PARTS ? rises : PARTS;
    double mean = (double)(kept[rises] - kept[0]) / (double)rises;

    for (size_t part = 0; part < parts; part++) {
        size_t from = rises * part / parts, to = rises * (part + 1) / parts;
        if ((double)(kept[to] - kept[from]) < mean / 2 * (double)(to - from))
            return false;
    }
    return mean > 0;
}

/* Prefers the median rise, which is the leak's own size, to the mean, which also includes unrelated
 * changes. */
static struct growth measure_growth(const uint64_t *kept, size_t rises)
{
    uint64_t *gains = must_calloc(rises, sizeof(*gains));
    uint64_t mean = (kept[rises] - kept[0] + rises / 2) / rises;

    for (size_t i = 0; i < rises; i++)
        gains[i] = kept[i + 1] - kept[i];
    struct quartiles quartiles = quartiles_of(gains, rises);
    free(gains);

    bool is_even = quartiles.median && is_near(quartiles.lower_quartile, quartiles.median) &&
                   is_near(quartiles.upper_quartile, quartiles.median);
    return (struct growth){
        .bytes_per_step = is_even && is_near(quartiles.median, mean) ? quartiles.median : mean,
        .bytes = kept[rises] - kept[0],
        .steps = rises + 1,
        .is_even = is_even,
    };
}

/* Measures the memory that is never freed again. For each step, that is the least in use in it or
 * in any later step. */
static struct growth growth_between(const struct training_steps *training, size_t first, size_t end,
                                    bool has_sawtooth)
{
    if (first + FEWEST_STEPS > end)
        return (struct growth){0};

    size_t count = end - first;
    uint64_t *kept = must_calloc(count, sizeof(*kept));
    uint64_t least = UINT64_MAX, noise = 0;
    for (size_t i = count; i--;) {
        uint64_t level = lowest_in(training, first + i);
        kept[i] = least = least_of(level, least);
        noise = level - least > noise ? level - least : noise;
    }

    struct growth growth = {0};
    if (count > 1 && rises_throughout(kept, count - 1))
        growth = measure_growth(kept, count - 1);
    bool is_clear = count >= ENOUGH_STEPS || growth.is_even || growth.bytes >= kept[0] / 4;
    if (!is_clear || (!has_sawtooth && noise > growth.bytes / 2))
        growth = (struct growth){0};
    free(kept);
    return growth;
}

/* Finds a leak that began in the second half of the run. Memory must not have dropped before that,
 * or the rise may be one more cycle of a sawtooth. */
static struct growth late_growth(const struct training_steps *training, size_t first, size_t end)
{
    size_t middle = first + (end - first) / 2;
    struct growth growth = growth_between(training, middle, end, false);
    uint64_t highest = 0;

    if (growth.steps < ENOUGH_STEPS)
        return (struct growth){0};
    for (size_t i = first; i <= middle; i++) {
        uint64_t level = lowest_in(training, i);
        raise_to(&highest, level);
        if (highest - level > growth.bytes / PARTS)
            return (struct growth){0};
    }
    /* After a faster rise in the first half, an uneven one may be a cache that is still filling. */
    return highest - lowest_in(training, first) < growth.bytes || growth.is_even
               ? growth
               : (struct growth){0};
}

struct growth growth_of(const struct training_steps *training)
{
    size_t first = warm_up_of(training), end = end_of(training);

    if (first >= end)
        return (struct growth){0};

    /* Under a sawtooth, measure from one drop to another, because an unfinished cycle would look
     * like growth. */
    struct sawtooth sawtooth = sawtooth_of(training);
    if (sawtooth.drops > 1)
        return growth_between(training, sawtooth.first_drop, sawtooth.last_drop + 1, true);

    struct growth growth = growth_between(training, first, end, false);
    if (!growth.bytes_per_step)
        return late_growth(training, first, end);
    if (!training->has_first)
        return growth;
    /* The warm-up steps leaked too, although their other allocations hide it. */
    uint64_t whole = lowest_in(training, end - 1) - lowest_in(training, first);
    growth.bytes = whole + (first + training->steps.count - end + 1) * growth.bytes_per_step;
    growth.is_whole = true;
    return growth;
}

struct sawtooth sawtooth_of(const struct training_steps *training)
{
    size_t first = training->has_first ? WARM_UP_STEPS : 0, end = end_of(training);
    ARRAY(uint64_t) depths = {0}, lengths = {0};
    struct sawtooth sawtooth = {0};
    size_t start = first, rises = 0, in_cycles = 0;

    for (size_t i = first + 1; i < end; i++) {
        uint64_t before = lowest_in(training, i - 1), level = lowest_in(training, i);
        uint64_t trough = lowest_in(training, start);
        uint64_t gained = excess_of(before, trough);

        rises += level > before;
        if (level >= before || before - level < gained / 2)
            continue;
        if (rises >= FEWEST_RISES && rises * 4 >= (i - 1 - start) * 3) {
            sawtooth.first_drop = depths.count ? sawtooth.first_drop : i;
            sawtooth.last_drop = i;
            ARRAY_PUSH(depths, before - level);
            ARRAY_PUSH(lengths, i - start);
            in_cycles += i - start;
        }
        start = i;
        rises = 0;
    }
    /* Batches of varying size make such a cycle now and then, but not through the whole run. */
    bool rises_again = rises >= FEWEST_RISES;
    if ((depths.count > 1 || (depths.count && rises_again && in_cycles >= ENOUGH_STEPS)) &&
        in_cycles * 4 >= (start - first) * 3) {
        sawtooth.drops = depths.count;
        sawtooth.bytes = quartiles_of(depths.items, depths.count).median;
        sawtooth.steps = quartiles_of(lengths.items, lengths.count).median;
    }
    free(depths.items);
    free(lengths.items);
    return sawtooth.drops ? sawtooth : (struct sawtooth){0};
}
