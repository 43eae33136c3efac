/* How one level of memory follows the swept value. */
#pragma once

#include "model/sweep.h"

/* In rising order of x. */
struct trend_points {
    size_t count;
    double x[MOST_FITTED_RUNS], y[MOST_FITTED_RUNS];
};

/* How much a level may bend. Three points always lie on a parabola, so that has to be shown by
 * other means: by blocks whose sizes bend. */
struct bend_limit {
    double bend;
    int power;
};

/* Each needs two points at least. */
struct trend trend_line(const struct trend_points *points);
struct trend trend_fit(const struct trend_points *points, struct bend_limit bend_limit);

/* Of the curve of this power through the last three points; with two, as if it had no slope. */
double bend_through(const struct trend_points *points, int power);

/* The least p for which y grew like x^p or faster, from each of the last three to the next. */
double growth_exponent(const struct trend_points *points);

double trend_at(const struct trend *trend, double x);
double trend_margin_at(const struct trend *trend, double x);
