/* Draws text on a plot. Whatever bytes the text holds, it is drawn as one visible line. */
#pragma once

#include <cairo/cairo.h>
#include <stdbool.h>

#define ALIGN_CENTRE 0.5
#define ALIGN_RIGHT 1.0

struct label_style {
    double size;  /* in points */
    double room;  /* the greatest width; a wider text has "..." for its middle */
    double align; /* from 0, which aligns the text to the left, to ALIGN_RIGHT */
    double angle; /* in radians, counterclockwise */
    bool is_bold;
};

double label_width(cairo_t *cairo, const char *text, struct label_style style);

/* `y` is the text's vertical centre, at half the height of a capital letter. */
void label_draw(cairo_t *cairo, double x, double y, const char *text, struct label_style style);
