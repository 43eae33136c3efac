/* Draws a plot's series, and their keys in its legend. */
#pragma once

#include <cairo/cairo.h>
#include <math.h>

#include "plot/scale.h"

struct box {
    double left, top, width, height;
};

/* The part of the picture within the axes. */
struct field {
    struct box box;
    struct scale x, y;
};

static inline double field_x(const struct field *field, double value)
{
    return field->box.left + field->box.width * scale_place(&field->x, value);
}

static inline double field_y(const struct field *field, double value)
{
    return field->box.top + field->box.height * (1 - fmax(scale_place(&field->y, value), 0));
}

void draw_series(cairo_t *cairo, const struct plot *plot, const struct field *field);
void draw_key(cairo_t *cairo, const struct series *series, struct box box);
