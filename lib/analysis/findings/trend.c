#include "analysis/findings/trend.h"

#include <stdlib.h>

#include "base/amounts.h"

#define PARTS 4        /* each must rise, so that a cache that fills up is no leak */
#define FEWEST_STEPS 4 /* and so few only if they add the same, or a lot */
#define ENOUGH_STEPS 8
#define SHORTEST_TOOTH 3 /* rises in a row */
#define WARM_UP_STEPS 2  /* gradients and optimizer state come in these */
#define WARM_UP_PART 10  /* of a long run */

/* The floor of a last step that is open, or that falls, is that of the program's clean-up. */
static size_t end_of(const struct training *training)
{
    const struct step_figures *steps = training->steps.items;
    size_t count = training->steps.count;

    return count - (training->last_is_open ||
                    (count > 1 && steps[count - 1].floor_bytes < steps[count - 2].floor_bytes));
}

static size_t warm_up_of(const struct training *training)
{
    size_t part = training->steps.count / WARM_UP_PART;

    return !training->has_first ? 0 : part > WARM_UP_STEPS ? part : WARM_UP_STEPS;
}

static uint64_t floor_at(const struct training *training, size_t index)
{
    return training->steps.items[index].floor_bytes;
}

static bool is_near(uint64_t value, uint64_t target)
{
    return (value > target ? value - target : target - value) <= target / 10;
}

/* `kept` never falls, and has `rises` + 1 values. */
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

/* The usual rise is the leak's own size, where the mean also holds whatever else happened. */
static struct climb measure_climb(const uint64_t *kept, size_t rises)
{
    uint64_t *gains = must_calloc(rises, sizeof(*gains));
    uint64_t mean = (kept[rises] - kept[0] + rises / 2) / rises;

    for (size_t i = 0; i < rises; i++)
        gains[i] = kept[i + 1] - kept[i];
    struct spread spread = spread_of(gains, rises);
    free(gains);

    bool is_even = spread.median && is_near(spread.lower_quartile, spread.median) &&
                   is_near(spread.upper_quartile, spread.median);
    return (struct climb){
        .bytes_per_step = is_even && is_near(spread.median, mean) ? spread.median : mean,
        .bytes = kept[rises] - kept[0],
        .steps = rises + 1,
        .is_even = is_even,
    };
}

/* Looks at what is never given back: for each step, the least floor from there on. */
static struct climb climb_between(const struct training *training, size_t first, size_t end,
                                  bool has_teeth)
{
    if (first + FEWEST_STEPS > end)
        return (struct climb){0};

    size_t count = end - first;
    uint64_t *kept = must_calloc(count, sizeof(*kept));
    uint64_t least = UINT64_MAX, noise = 0;
    for (size_t i = count; i--;) {
        uint64_t level = floor_at(training, first + i);
        kept[i] = least = least_of(level, least);
        noise = level - least > noise ? level - least : noise;
    }

    struct climb climb = {0};
    if (count > 1 && rises_throughout(kept, count - 1))
        climb = measure_climb(kept, count - 1);
    bool is_clear = count >= ENOUGH_STEPS || climb.is_even || climb.bytes >= kept[0] / 4;
    if (!is_clear || (!has_teeth && noise > climb.bytes / 2))
        climb = (struct climb){0};
    free(kept);
    return climb;
}

/* A leak that set in late. The level must not have fallen before, or this is one more tooth. */
static struct climb late_climb(const struct training *training, size_t first, size_t end)
{
    size_t middle = first + (end - first) / 2;
    struct climb climb = climb_between(training, middle, end, false);
    uint64_t highest = 0;

    if (climb.steps < ENOUGH_STEPS)
        return (struct climb){0};
    for (size_t i = first; i <= middle; i++) {
        uint64_t level = floor_at(training, i);
        raise_to(&highest, level);
        if (highest - level > climb.bytes / PARTS)
            return (struct climb){0};
    }
    /* After a faster start, it may as well be the tail of a cache. */
    return highest - floor_at(training, first) < climb.bytes || climb.is_even ? climb
                                                                              : (struct climb){0};
}

struct climb climb_of(const struct training *training)
{
    size_t first = warm_up_of(training), end = end_of(training);

    if (first >= end)
        return (struct climb){0};

    /* From trough to trough, since an unfinished tooth would pass for growth. */
    struct teeth teeth = teeth_of(training);
    if (teeth.drops > 1)
        return climb_between(training, teeth.first_drop, teeth.last_drop + 1, true);

    struct climb climb = climb_between(training, first, end, false);
    if (!climb.bytes_per_step)
        return late_climb(training, first, end);
    if (!training->has_first)
        return climb;
    /* The warm-up leaked too, under its other changes. */
    uint64_t whole = floor_at(training, end - 1) - floor_at(training, first);
    climb.bytes = whole + (first + training->steps.count - end + 1) * climb.bytes_per_step;
    climb.is_whole = true;
    return climb;
}

struct teeth teeth_of(const struct training *training)
{
    size_t first = training->has_first ? WARM_UP_STEPS : 0, end = end_of(training);
    ARRAY(uint64_t) depths = {0}, lengths = {0};
    struct teeth teeth = {0};
    size_t start = first, rises = 0, in_teeth = 0;

    for (size_t i = first + 1; i < end; i++) {
        uint64_t before = floor_at(training, i - 1), level = floor_at(training, i);
        uint64_t trough = floor_at(training, start);
        uint64_t gained = excess_of(before, trough);

        rises += level > before;
        if (level >= before || before - level < gained / 2)
            continue;
        if (rises >= SHORTEST_TOOTH && rises * 4 >= (i - 1 - start) * 3) {
            teeth.first_drop = depths.count ? teeth.first_drop : i;
            teeth.last_drop = i;
            ARRAY_PUSH(depths, before - level);
            ARRAY_PUSH(lengths, i - start);
            in_teeth += i - start;
        }
        start = i;
        rises = 0;
    }
    /* Ragged batches make a tooth now and then, but not all the way. */
    bool rises_again = rises >= SHORTEST_TOOTH;
    if ((depths.count > 1 || (depths.count && rises_again && in_teeth >= ENOUGH_STEPS)) &&
        in_teeth * 4 >= (start - first) * 3) {
        teeth.drops = depths.count;
        teeth.bytes = spread_of(depths.items, depths.count).median;
        teeth.steps = spread_of(lengths.items, lengths.count).median;
    }
    free(depths.items);
    free(lengths.items);
    return teeth.drops ? teeth : (struct teeth){0};
}
