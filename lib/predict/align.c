#include "predict/align.h"

#include <math.h>
#include <stdlib.h>

/* The thresholds for deciding that a series' blocks grow faster than the value. */
#define LEAST_BENT_BYTES 4096
#define LEAST_BENT_SHARE 0.05
#define SQUARE_EXPONENT 1.5
#define CUBE_EXPONENT 2.5
#define EXACT_EXPONENT 0.02
/* Bends are sums of many sizes, so they are compared with some tolerance. */
#define BEND_TOLERANCE 1.001

/* One series in the largest runs that all have it, in rising order. */
struct series_match {
    size_t count;
    const double *values;
    const struct moment_series *series[MOST_FITTED_RUNS];
};

static struct series_match match_of(const struct process_runs *runs, uint64_t key)
{
    const struct moment_series *found[MOST_FITTED_RUNS];
    size_t first = runs->count;

    while (first && (found[first - 1] =
                         MAP_FIND(struct moment_series, &runs->processes[first - 1]->series, key)))
        first--;

    struct series_match match = {runs->count - first, runs->values + first, {0}};
    for (size_t i = 0; i < match.count; i++)
        match.series[i] = found[first + i];
    return match;
}

/* Narrows a match to the largest runs in which the series has equally many moments. */
static struct series_match with_equal_counts(const struct series_match *match)
{
    if (match->count < 2)
        return *match;

    const struct moment_series *largest = match->series[match->count - 1];
    size_t first = match->count - 1;

    while (first && match->series[first - 1]->count == largest->count)
        first--;

    struct series_match steady = {match->count - first, match->values + first, {0}};
    for (size_t i = 0; i < steady.count; i++)
        steady.series[i] = match->series[first + i];
    return steady;
}

enum series_figure {
    FIGURE_HIGHEST,
    FIGURE_MADE,
    FIGURE_MEAN_SIZE,
};

static struct trend_points points_of(const struct series_match *match, enum series_figure figure)
{
    struct trend_points points = {.count = match->count};

    for (size_t i = 0; i < match->count; i++) {
        const struct moment_series *series = match->series[i];

        points.x[i] = match->values[i];
        points.y[i] = (double)(figure == FIGURE_HIGHEST ? series->highest : series->made_bytes);
        if (figure == FIGURE_MEAN_SIZE && series->made_count)
            points.y[i] /= (double)series->made_count;
    }
    return points;
}

/* The power with which these bytes clearly grow, or 1. */
static int power_shown_by(const struct trend_points *bytes, bool sizes_are_rounded)
{
    double x = bytes->x[bytes->count - 1], y = bytes->y[bytes->count - 1];
    double exponent = growth_exponent(bytes), bend = bend_through(bytes, 2);

    if (y < LEAST_BENT_BYTES)
        return 1;
    if (exponent > SQUARE_EXPONENT)
        return exponent > CUBE_EXPONENT ? 3 : 2;
    if (sizes_are_rounded || bytes->count < 3 || bend * x * x < LEAST_BENT_SHARE * y)
        return 1;

    /* The maximum of two lines bends too, but a parabola through it would fall before it rises. */
    struct trend trend = trend_fit(bytes, (struct bend_limit){bend, 2});
    return trend.slope * x > -LEAST_BENT_SHARE * y ? 2 : 1;
}

/* A block that is small in the first run may have no stack there. Two sizes show a bend only if
 * their ratio is that of the squares or the cubes. */
static int power_of(const struct series_match *match, const struct process_runs *runs,
                    bool sizes_are_rounded)
{
    struct trend_points bytes = points_of(match, FIGURE_MADE);

    if (match->count < 2)
        return 1;

    int power = power_shown_by(&bytes, sizes_are_rounded);
    bool is_exact = fabs(growth_exponent(&bytes) - power) < EXACT_EXPONENT;
    return match->count > 2 || runs->count == 2 || is_exact ? power : 1;
}

/* Both are indexed by the power. */
struct bends {
    double sums[4], bytes[4];
};

static void add_bend(struct bends *bends, const struct trend_points *bytes, int power)
{
    bends->sums[2] += fmax(bend_through(bytes, 2), 0);
    bends->sums[3] += fmax(bend_through(bytes, 3), 0);
    bends->bytes[power] += bytes->y[bytes->count - 1];
}

/* One series may serve several phases, and a small quadratic block is lost in their sum, so this
 * looks at each block alone. Sizes that depend on the data bend by chance, so a single block counts
 * only if it grows exactly like a square or a cube. */
static void add_bends_of_blocks(struct bends *bends, const struct series_match *match)
{
    struct trend_points sizes = points_of(match, FIGURE_MADE);

    if (match->count < 2)
        return;
    for (size_t i = 0; i < match->count; i++) {
        if (match->series[i]->made_count != match->series[0]->made_count ||
            match->series[i]->sizes.count != match->series[0]->sizes.count)
            return;
    }
    for (size_t block = 0; block < match->series[0]->sizes.count; block++) {
        for (size_t i = 0; i < match->count; i++)
            sizes.y[i] = (double)match->series[i]->sizes.items[block];

        int power = power_shown_by(&sizes, true);
        if (power > 1 && fabs(growth_exponent(&sizes) - power) < EXACT_EXPONENT)
            add_bend(bends, &sizes, power);
    }
}

/* No level can bend more than all the bytes that were ever allocated. */
static struct bend_limit overall_bend_limit(const struct process_runs *runs, bool sizes_are_rounded)
{
    struct bends bends = {0};

    MAP_FOR_EACH(struct moment_series, series, &runs->processes[runs->count - 1]->series) {
        struct series_match match = match_of(runs, series->key);
        struct trend_points bytes = points_of(&match, FIGURE_MADE);
        int power = power_of(&match, runs, sizes_are_rounded);

        if (power > 1)
            add_bend(&bends, &bytes, power);
        else
            add_bends_of_blocks(&bends, &match);
    }
    int power = bends.bytes[3] > LEAST_BENT_SHARE * bends.bytes[2] ? 3 : 2;
    return (struct bend_limit){bends.sums[power] * BEND_TOLERANCE, power};
}

/* Two points cannot show how much of a level bends. If there was a third run that lacks this
 * series, it may bend only as much as its own blocks do, and other series are trusted to show the
 * rest. */
static struct bend_limit bend_limit_for(const struct alignment *alignment,
                                        const struct process_runs *runs,
                                        const struct series_match *match)
{
    if (match->count > 2 || runs->count == 2 || alignment->bend_limit.bend == 0)
        return alignment->bend_limit;

    struct trend_points sizes = points_of(match, FIGURE_MEAN_SIZE);
    int power = power_of(match, runs, alignment->sizes_are_rounded);
    return power > 1 ? (struct bend_limit){bend_through(&sizes, power), power}
                     : (struct bend_limit){0, 2};
}

static void add_trend(struct alignment *alignment, struct trend trend, uint32_t phase)
{
    ARRAY_PUSH(alignment->trends, (struct moment_trend){trend, 0, phase});
}

/* Fits each moment of the series separately. Returns how many got a curve. */
static size_t fit_in_order(struct alignment *alignment, const struct process_runs *runs,
                           const struct series_match *match)
{
    const struct moment_series *largest = match->series[match->count - 1];
    struct trend_points points = points_of(match, FIGURE_HIGHEST);
    struct bend_limit bend_limit = bend_limit_for(alignment, runs, match);
    size_t kept = SIZE_MAX;

    for (size_t i = 0; i < match->count; i++) {
        if (match->series[i]->levels.count < kept)
            kept = match->series[i]->levels.count;
    }
    /* Without stacks, very many moments are equal in number only by chance. */
    if (largest->is_stackless && kept < largest->count)
        return 0;
    for (size_t moment = 0; moment < kept; moment++) {
        for (size_t i = 0; i < match->count; i++)
            points.y[i] = (double)match->series[i]->levels.items[moment];
        add_trend(alignment, trend_fit(&points, bend_limit), largest->phase);
    }
    return kept;
}

/* Fits the series' highest level. A maximum of several moments has kinks, which must not be taken
 * for a bend. Where a kink is likely, the curve bends only as much as the series' own blocks do. */
static struct trend fit_highest(const struct alignment *alignment, const struct process_runs *runs,
                                const struct series_match *match)
{
    struct trend_points highest = points_of(match, FIGURE_HIGHEST),
                        made = points_of(match, FIGURE_MADE);
    struct trend trend = trend_fit(&highest, bend_limit_for(alignment, runs, match));

    if (trend.bend == 0 || (trend.slope >= 0 && !match->series[0]->is_stackless))
        return trend;

    bool bends = power_of(match, runs, alignment->sizes_are_rounded) > 1;
    double own = bends ? fmin(bend_through(&made, trend.power), trend.bend) : 0;
    return trend_fit(&highest, (struct bend_limit){own, trend.power});
}

static void fit_series(struct alignment *alignment, const struct process_runs *runs,
                       const struct moment_series *series)
{
    struct series_match match = match_of(runs, series->key), steady = with_equal_counts(&match);
    size_t fitted = steady.count >= 2 ? fit_in_order(alignment, runs, &steady) : 0;

    /* If some blocks have stacks, the others are many and small, and say little about how well the
     * runs match. */
    if (!series->is_stackless || !runs->processes[runs->count - 1]->has_stacks) {
        alignment->moments += series->count;
        alignment->matched_moments += fitted;
    }
    if (match.count < 2 || !series->made_count)
        return;
    if (fitted < series->count || steady.count < match.count)
        add_trend(alignment, fit_highest(alignment, runs, &match), series->phase);

    struct trend_points sizes = points_of(&match, FIGURE_MEAN_SIZE);
    struct trend size = trend_fit(&sizes, bend_limit_for(alignment, runs, &match));
    ARRAY_PUSH(alignment->blocks, (struct block_trend){size, (double)series->made_count});
}

static struct alignment align_as_given(const struct process_runs *runs, bool sizes_are_rounded)
{
    struct alignment alignment = {
        .bend_limit = overall_bend_limit(runs, sizes_are_rounded),
        .sizes_are_rounded = sizes_are_rounded,
    };
    const struct process_profile *largest = runs->processes[runs->count - 1];
    struct trend_points peaks = {.count = runs->count};

    MAP_FOR_EACH(struct moment_series, series, &largest->series)
        fit_series(&alignment, runs, series);

    /* Beyond the largest run, the peak rises at least as fast as the line through the last two
     * peaks. That line covers the moments that only the largest run has. Between the two runs it is
     * too high, so it is used there only if the runs match badly. */
    for (size_t i = 0; i < runs->count; i++) {
        peaks.x[i] = runs->values[i];
        peaks.y[i] = (double)runs->processes[i]->peak_bytes;
    }
    struct trend line = trend_line(&peaks);
    double from = is_well_matched(alignment.moments, alignment.matched_moments) ? line.last_x : 0;
    ARRAY_PUSH(alignment.trends, (struct moment_trend){line, from, largest->peak_phase});
    return alignment;
}

/* Steps keep the runs comparable when the number of steps depends on the value. But steps that were
 * not marked may be found in one run and not in another, or begin at another point of the loop. So
 * they are ignored if the runs match better without them. */
struct alignment align(const struct process_runs *runs, bool sizes_are_rounded)
{
    struct alignment with_steps = align_as_given(runs, sizes_are_rounded);
    struct process_runs stepless = *runs;
    struct process_profile processes[MOST_FITTED_RUNS];
    bool has_found_steps = false;

    for (size_t i = 0; i < runs->count; i++)
        has_found_steps |= runs->processes[i]->has_found_steps;
    if (!has_found_steps || with_steps.matched_moments == with_steps.moments)
        return with_steps;
    for (size_t i = 0; i < runs->count; i++) {
        processes[i] = process_profile_without_steps(runs->processes[i]);
        stepless.processes[i] = &processes[i];
    }

    struct alignment without = align_as_given(&stepless, sizes_are_rounded);
    bool is_better = without.matched_moments > with_steps.matched_moments;
    for (size_t i = 0; i < runs->count; i++)
        process_profile_clear(&processes[i]);
    alignment_clear(is_better ? &with_steps : &without);
    return is_better ? without : with_steps;
}

void alignment_clear(struct alignment *alignment)
{
    free(alignment->trends.items);
    free(alignment->blocks.items);
}
