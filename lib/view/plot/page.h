/* Lays a plot out on its page: title, legend, axes and note. Lengths are in points. */
#pragma once

#include <cairo/cairo.h>

#include "view/plot/plot.h"

#define PAGE_WIDTH 396 /* 5.5 inches: the text of a paper in one column */

/* The height follows the legend and the note. */
double page_height(cairo_t *cairo, const struct plot *plot);
void page_draw(cairo_t *cairo, const struct plot *plot);
