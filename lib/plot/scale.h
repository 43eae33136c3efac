/* Fits an axis to its data, and labels it. */
#pragma once

#include "plot/plot.h"
#include "text/text.h"

#define MAX_TICKS 24

struct value_range {
    double low, high;
};

struct tick {
    double value;
    char text[32];
};

struct scale {
    struct value_range ends;
    bool is_log;
    struct tick ticks[MAX_TICKS];
    size_t tick_count;
    const char *unit; /* for the axis's label, or NULL */
};

/* Where there is no data, pass a range whose `low` is above its `high`. */
struct scale scale_for(const struct axis *axis, struct value_range data, int about_ticks);

/* Returns the value's position, from 0 at one end of the axis to 1 at the other. */
double scale_place(const struct scale *scale, double value);

/* One value with its unit. */
struct phrase show_value(enum unit unit, double value);
