#include "predict/trend.h"

#include <math.h>

/* The margin of a curve that had no spare point to check it against, and the largest margin of one
 * that missed its spare point. */
#define UNCHECKED_MARGIN 0.01
#define LARGEST_MARGIN 0.02
#define MARGIN_PER_MISS 4
/* A level that is not on an exact line has to grow by this share of itself to count as growing. */
#define LEAST_GROWTH 0.001
/* A bend of fewer bytes than this at the last point is chance, such as a longer argument. */
#define LEAST_BEND_BYTES 256

static double raised(double x, int power)
{
    return power == 3 ? x * x * x : x * x;
}

/* The slopes of y and of x^power, from point `end - 1` to point `end`. */
static double slope_of(const struct trend_points *points, size_t end)
{
    return (points->y[end] - points->y[end - 1]) / (points->x[end] - points->x[end - 1]);
}

static double slope_of_power(const struct trend_points *points, size_t end, int power)
{
    const double *x = points->x;
    return (raised(x[end], power) - raised(x[end - 1], power)) / (x[end] - x[end - 1]);
}

double bend_through(const struct trend_points *points, int power)
{
    size_t last = points->count - 1;

    if (points->count == 2)
        return slope_of(points, last) / slope_of_power(points, last, power);
    return (slope_of(points, last) - slope_of(points, last - 1)) /
           (slope_of_power(points, last, power) - slope_of_power(points, last - 1, power));
}

double growth_exponent(const struct trend_points *points)
{
    double least = INFINITY;

    for (size_t end = points->count > 3 ? points->count - 2 : 1; end < points->count; end++) {
        if (points->x[end - 1] <= 0 || points->y[end - 1] <= 0 || points->y[end] <= 0)
            return 0;
        least = fmin(least, log(points->y[end] / points->y[end - 1]) /
                                log(points->x[end] / points->x[end - 1]));
    }
    return least;
}

/* Small runs often take other paths through a library, so the largest two decide. */
static struct trend through_last_two(const struct trend_points *points, double bend, int power)
{
    size_t last = points->count - 1;
    struct trend trend = {.bend = bend, .power = power, .last_x = points->x[last]};

    trend.slope = slope_of(points, last) - bend * slope_of_power(points, last, power);
    trend.base = points->y[last] - trend_at(&trend, trend.last_x);
    return trend;
}

static double miss_at(const struct trend *trend, const struct trend_points *points, size_t index)
{
    double miss = fabs(trend_at(trend, points->x[index]) - points->y[index]);
    return miss < 0.5 ? 0 : miss;
}

/* A few bytes of difference between runs, such as a longer argument, are no growth. */
static bool is_only_noise(const struct trend *line, const struct trend_points *points)
{
    size_t last = points->count - 1;

    return fabs(points->y[last] - points->y[last - 1]) < LEAST_GROWTH * points->y[last] &&
           (points->count == 2 || miss_at(line, points, last - 2) > 0);
}

struct trend trend_line(const struct trend_points *points)
{
    struct trend line = through_last_two(points, 0, 2);

    if (is_only_noise(&line, points)) {
        line.slope = 0;
        line.base = points->y[points->count - 1];
    }
    return line;
}

struct trend trend_fit(const struct trend_points *points, struct bend_limit bend_limit)
{
    double bend = fmin(bend_through(points, bend_limit.power), bend_limit.bend);
    struct trend trend = trend_line(points);
    size_t last = points->count - 1, needed = 2;

    if (bend * raised(trend.last_x, bend_limit.power) >= LEAST_BEND_BYTES && trend.slope > 0 &&
        (last == 1 || miss_at(&trend, points, last - 2) > 0)) {
        trend = through_last_two(points, bend, bend_limit.power);
        needed = 3;
    }
    if (points->count <= needed) {
        trend.margin = UNCHECKED_MARGIN;
    } else {
        double growth = fmax(points->y[last] - points->y[last - needed], 1);
        double miss = miss_at(&trend, points, last - needed);
        trend.margin = fmin(MARGIN_PER_MISS * miss / growth, LARGEST_MARGIN);
    }
    return trend;
}

double trend_at(const struct trend *trend, double x)
{
    return trend->base + trend->slope * x + trend->bend * raised(x, trend->power);
}

double trend_margin_at(const struct trend *trend, double x)
{
    if (x <= trend->last_x)
        return 0;
    return trend->margin * fmax(trend_at(trend, x) - trend_at(trend, trend->last_x), 0);
}
