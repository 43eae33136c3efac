/* How one level of memory follows the swept value. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The fit uses the last three, and checks itself against the one before those that it needs. */
#define MOST_POINTS 4

/* In rising order of x. */
struct points {
    size_t count;
    double x[MOST_POINTS], y[MOST_POINTS];
};

/* base + slope x + bend x^power */
struct trend {
    double base, slope, bend;
    int power;
    /* Beyond the last point, this share of the further growth is added for safety. */
    double margin, last_x;
};

/* How much a level may bend. Three points always lie on a parabola, so that has to be shown by
 * other means: by blocks whose sizes bend. */
struct leeway {
    double bend;
    int power;
};

/* Each needs two points at least. */
struct trend trend_line(const struct points *points);
struct trend trend_fit(const struct points *points, struct leeway leeway);

/* Of the curve of this power through the last three points; with two, as if it had no slope. */
double bend_through(const struct points *points, int power);

/* The least p for which y grew like x^p or faster, from each of the last three to the next. */
double growth_exponent(const struct points *points);

double trend_at(const struct trend *trend, double x);
double trend_margin_at(const struct trend *trend, double x);
