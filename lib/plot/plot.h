/* Plots for papers, drawn with cairo. Describe one, then save it:
 *
 *   struct plot plot = {.title = "gpt", .x = {"batch size"}, .y = {"peak", UNIT_BYTES}};
 *   struct series *runs = plot_add(&plot, MARK_DOTS, INK_BLUE, "measured");
 *   series_add(runs, 8, 1 << 30);
 *   char *error = plot_save(&plot, "sweep.pdf", PICTURE_PDF);
 *   plot_clear(&plot);
 *
 * The axes fit the data. Texts may hold any bytes, and are escaped when they are drawn. */
#pragma once

#include <stdbool.h>

#include "base/memory.h"
#include "plot/picture_format.h"

enum unit {
    UNIT_NUMBER,
    UNIT_COUNT, /* its ticks are whole numbers */
    UNIT_BYTES,
    UNIT_MICROSECONDS,
    UNIT_SHARE, /* from 0 to 1, shown in percent */
};

struct axis {
    const char *label; /* the unit is appended to it */
    enum unit unit;
    bool is_log;    /* values under 1 are drawn at 1 */
    bool from_zero; /* an x axis includes 0 */
    double base;    /* where a linear y axis starts; what lies below is cut off */
};

enum mark {
    MARK_LINE,
    MARK_STAIRS, /* each y holds until the next x */
    MARK_AREA,   /* under such stairs, down to 0: add the tallest of a stack first */
    MARK_DOTS,
    MARK_BARS,    /* x is the index of a category; series stand side by side */
    MARK_LEVEL,   /* a dashed line across the plot at each y, such as a limit */
    MARK_MOMENTS, /* a thin line up the plot at each x */
    MARK_SPANS,   /* a band up the plot, from each x to its y */
    MARK_PEAK,    /* a pointer above each point */
    MARK_CROSS,
};

/* A colour with its own dashes, dots and hatching, so that series also differ when printed in grey.
 * Values from INK_COUNT on reuse the colours with other dashes. */
enum ink {
    INK_BLUE,
    INK_ORANGE,
    INK_BLACK,
    INK_GREEN,
    INK_RED,
    INK_SKY,
    INK_PURPLE,
    INK_GREY,
    INK_COUNT,
};

struct point {
    double x, y;
};

struct series {
    enum mark mark;
    enum ink ink;
    bool is_solid; /* its line has no dashes, whatever the ink */
    char *label;   /* in the legend, or NULL */
    ARRAY(struct point) points;
};

/* A plot that is all zeros is empty. It does not own its texts, which may be NULL. */
struct plot {
    const char *title;
    const char *note; /* in small print, below */
    struct axis x, y;
    ARRAY(const char *) categories; /* if there are any, they are the x axis */
    ARRAY(struct series *) series;  /* later ones lie on top */
};

/* The label is copied, and may be NULL. A series without points is left out. */
struct series *plot_add(struct plot *plot, enum mark mark, enum ink ink, const char *label);
void series_add(struct series *series, double x, double y);

/* Returns NULL, or else a message that the caller frees. No half-written file is left. */
char *plot_save(const struct plot *plot, const char *path, enum picture_format format);

/* Loads cairo now and not in plot_save(), so that a command can fail before it does any long work.
 * Returns NULL, or else a message that the caller frees. */
char *plot_load(void);

void plot_clear(struct plot *plot);
