/* Draws a plot's series, and their keys in its legend. */
#pragma once

#include <cairo/cairo.h>
#include <math.h>

#include "plot/scale.h"

struct box {
    double left, top, width, height;
};

/* The part of the picture within the axes. */
struct plot_area {
    struct box box;
    struct scale x, y;
};

static inline double area_x(const struct plot_area *area, double value)
{
    return area->box.left + area->box.width * scale_place(&area->x, value);
}

static inline double area_y(const struct plot_area *area, double value)
{
    return area->box.top + area->box.height * (1 - fmax(scale_place(&area->y, value), 0));
}

void draw_series(cairo_t *cairo, const struct plot *plot, const struct plot_area *area);
void draw_key(cairo_t *cairo, const struct series *series, struct box box);
