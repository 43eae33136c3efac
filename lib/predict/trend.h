/* Fits a curve to one level of memory as a function of the swept value. */
#pragma once

#include "model/sweep.h"

/* In rising order of x. */
struct trend_points {
    size_t count;
    double x[MOST_FITTED_RUNS], y[MOST_FITTED_RUNS];
};

/* How much a level may bend. Any three points lie on a parabola, so a bend needs separate evidence:
 * blocks whose sizes grow faster than the value. */
struct bend_limit {
    double bend;
    int power;
};

/* Each needs two points at least. */
struct trend trend_line(const struct trend_points *points);
struct trend trend_fit(const struct trend_points *points, struct bend_limit bend_limit);

/* The factor of x^power in the curve through the last three points. With only two points, the curve
 * is taken to have no linear term. */
double bend_through(const struct trend_points *points, int power);

/* The largest p for which y grew at least like x^p between each of the last three points. */
double growth_exponent(const struct trend_points *points);

double trend_at(const struct trend *trend, double x);
double trend_margin_at(const struct trend *trend, double x);
