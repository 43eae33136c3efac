/* Lays a plot out in its picture: title, legend, axes and note. Lengths are in points. */
#pragma once

#include <cairo/cairo.h>

#include "plot/plot.h"

#define PICTURE_WIDTH 396 /* 5.5 inches: the text of a paper in one column */

/* The height follows the legend and the note. */
double picture_height(cairo_t *cairo, const struct plot *plot);
void picture_draw(cairo_t *cairo, const struct plot *plot);
