/* Lays a plot out, with its title, legend, axes and note, and writes it in one of the formats.
 * Lengths are in points. */
#include "plot/render.h"

#include <cairo/cairo-pdf.h>
#include <cairo/cairo-svg.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "plot/labels.h"
#include "plot/marks.h"

#define PICTURE_WIDTH 396 /* 5.5 inches: the text of a paper in one column */
#define PIXELS_PER_POINT (200 / 72.0)
#define MARGIN 6
#define TEXT_WIDTH (PICTURE_WIDTH - 2 * MARGIN)
#define AREA_HEIGHT 160
#define RIGHT_ROOM 16 /* for half of the last tick's text */
#define ROW_HEIGHT 12
#define NOTE_ROW_HEIGHT 9
#define TICK_LENGTH 3
#define KEY_GAP 4
#define LEGEND_GAP 10
#define HEADROOM 1.08
#define HEADROOM_OF_BARS 1.3 /* for the values above the bars */
#define SLANT (M_PI / 5)
#define SLANTED_ROOM 90

static const struct label_style title_style = {.size = 9.5, .room = TEXT_WIDTH, .is_bold = true};
static const struct label_style axis_label_style = {
    .size = 9, .room = TEXT_WIDTH, .align = ALIGN_CENTRE};
static const struct label_style tick_style = {.size = 8, .room = INFINITY, .align = ALIGN_CENTRE};
static const struct label_style legend_style = {.size = 8, .room = TEXT_WIDTH - 30};
static const struct label_style note_style = {.size = 7, .room = TEXT_WIDTH};

/* The position reached on the way down the picture. The layout runs twice: once to measure the
 * height, and once to draw. */
struct pen {
    cairo_t *cairo;
    bool draws;
    double y;
};

static void put(const struct pen *pen, double x, double y, const char *text,
                struct label_style style)
{
    if (pen->draws)
        label_draw(pen->cairo, x, y, text, style);
}

static void widen(struct value_range *extent, double value)
{
    *extent = (struct value_range){fmin(extent->low, value), fmax(extent->high, value)};
}

/* Finds the range of the data on each axis. Returns whether there are dots, which need room at the
 * ends of x. */
static bool find_extents(const struct plot *plot, struct value_range *x, struct value_range *y)
{
    bool has_dots = false;

    *x = *y = (struct value_range){INFINITY, -INFINITY};
    for (size_t i = 0; i < plot->series.count; i++) {
        const struct series *series = plot->series.items[i];
        has_dots |= series->mark == MARK_DOTS && series->points.count;
        for (size_t j = 0; j < series->points.count; j++) {
            if (series->mark != MARK_LEVEL)
                widen(x, series->points.items[j].x);
            if (series->mark != MARK_MOMENTS)
                widen(series->mark == MARK_SPANS ? x : y, series->points.items[j].y);
        }
    }
    return has_dots;
}

static void fit_scales(const struct plot *plot, struct plot_area *area)
{
    struct value_range x, y;
    double headroom = plot->categories.count ? HEADROOM_OF_BARS : HEADROOM;

    if (find_extents(plot, &x, &y) && !plot->x.is_log) {
        double room = (x.high - x.low) / 30;
        x = (struct value_range){plot->x.from_zero ? x.low : x.low - room, x.high + room};
    }
    if (!plot->y.is_log)
        y.low = plot->y.base;
    y.high = plot->y.unit == UNIT_SHARE ? 1.03 : y.low + (y.high - y.low) * headroom;
    area->x = scale_for(&plot->x, x, 7);
    area->y = scale_for(&plot->y, y, 5);
    if (plot->categories.count)
        area->x = (struct scale){.ends = {-0.5, (double)plot->categories.count - 0.5}};
}

static double key_width(enum mark mark)
{
    return mark == MARK_LINE || mark == MARK_STAIRS || mark == MARK_LEVEL ? 20 : 9;
}

static void put_legend(struct pen *pen, const struct plot *plot)
{
    double x = MARGIN;

    for (size_t i = 0; i < plot->series.count; i++) {
        const struct series *series = plot->series.items[i];
        if (!series->label || !series->points.count)
            continue;
        double key = key_width(series->mark);
        double width = key + KEY_GAP + label_width(pen->cairo, series->label, legend_style);

        if (x + width > PICTURE_WIDTH - MARGIN) {
            x = MARGIN;
            pen->y += ROW_HEIGHT;
        }
        if (pen->draws)
            draw_key(pen->cairo, series, (struct box){x, pen->y + 2.5, key, ROW_HEIGHT - 5});
        put(pen, x + key + KEY_GAP, pen->y + ROW_HEIGHT / 2.0, series->label, legend_style);
        x += width + LEGEND_GAP;
    }
    pen->y += x > MARGIN ? ROW_HEIGHT : 0;
}

static void put_axis_label(const struct pen *pen, struct point at, const char *label,
                           const char *unit, struct label_style style)
{
    if (!label)
        return;
    char *text = unit ? must_format("%s (%s)", label, unit) : must_strdup(label);
    put(pen, at.x, at.y, text, style);
    free(text);
}

static void draw_rule(cairo_t *cairo, struct point from, struct point by, double grey)
{
    cairo_set_source_rgb(cairo, grey, grey, grey);
    cairo_set_line_width(cairo, 0.6);
    cairo_move_to(cairo, from.x, from.y);
    cairo_rel_line_to(cairo, by.x, by.y);
    cairo_stroke(cairo);
}

static void draw_area(cairo_t *cairo, const struct plot *plot, const struct plot_area *area)
{
    const struct box *box = &area->box;
    double bottom = box->top + box->height;
    struct label_style beside = tick_style;

    beside.align = ALIGN_RIGHT;
    for (size_t i = 0; i < area->y.tick_count; i++) {
        struct point at = {box->left, area_y(area, area->y.ticks[i].value)};
        draw_rule(cairo, at, (struct point){box->width, 0}, 0.9);
        draw_rule(cairo, at, (struct point){-TICK_LENGTH, 0}, 0);
        label_draw(cairo, at.x - TICK_LENGTH - 2, at.y, area->y.ticks[i].text, beside);
    }
    for (size_t i = 0; i < area->x.tick_count; i++) {
        struct point at = {area_x(area, area->x.ticks[i].value), bottom};
        if (area->x.is_log)
            draw_rule(cairo, at, (struct point){0, -box->height}, 0.9);
        draw_rule(cairo, at, (struct point){0, TICK_LENGTH}, 0);
        label_draw(cairo, at.x, bottom + TICK_LENGTH + 6, area->x.ticks[i].text, tick_style);
    }
    /* The axes lie under the data, so that they hide no spike at the very start. */
    draw_rule(cairo, (struct point){box->left, bottom}, (struct point){box->width, 0}, 0);
    draw_rule(cairo, (struct point){box->left, bottom}, (struct point){0, -box->height}, 0);
    draw_series(cairo, plot, area);
}

static void put_categories(struct pen *pen, const struct plot *plot, const struct plot_area *area)
{
    struct label_style style = tick_style;
    double widest = 0, height = ROW_HEIGHT;

    for (size_t i = 0; i < plot->categories.count; i++)
        widest = fmax(widest, label_width(pen->cairo, plot->categories.items[i], style));
    bool slants = widest > area->box.width / (double)plot->categories.count - 4;
    if (slants) {
        style.angle = SLANT;
        style.align = ALIGN_RIGHT;
        height += fmin(widest, SLANTED_ROOM) * sin(SLANT);
    }
    for (size_t i = 0; i < plot->categories.count; i++) {
        double x = area_x(area, (double)i);
        style.room = slants ? fmin(SLANTED_ROOM, (x - MARGIN) / cos(SLANT)) : INFINITY;
        put(pen, x, pen->y + 5, plot->categories.items[i], style);
    }
    pen->y += height;
}

static void put_area(struct pen *pen, const struct plot *plot)
{
    struct plot_area area;
    struct label_style upright = axis_label_style;
    double widest = 0;

    fit_scales(plot, &area);
    for (size_t i = 0; i < area.y.tick_count; i++)
        widest = fmax(widest, label_width(pen->cairo, area.y.ticks[i].text, tick_style));
    double left = MARGIN + ROW_HEIGHT + fmax(widest, 16) + TICK_LENGTH + 4;
    area.box = (struct box){left, pen->y, PICTURE_WIDTH - RIGHT_ROOM - left, AREA_HEIGHT};
    if (pen->draws)
        draw_area(pen->cairo, plot, &area);

    upright.angle = M_PI / 2;
    upright.room = AREA_HEIGHT + 20;
    put_axis_label(pen, (struct point){MARGIN + 4, pen->y + AREA_HEIGHT / 2.0}, plot->y.label,
                   area.y.unit, upright);
    pen->y += AREA_HEIGHT + TICK_LENGTH;
    if (plot->categories.count)
        put_categories(pen, plot, &area);
    else
        pen->y += ROW_HEIGHT;
    put_axis_label(pen, (struct point){left + area.box.width / 2, pen->y + 6}, plot->x.label,
                   area.x.unit, axis_label_style);
    pen->y += plot->x.label ? ROW_HEIGHT : 0;
}

/* Returns as many whole words as fit in a row, and at least one. The caller frees them. */
static char *first_row(cairo_t *cairo, const char *text)
{
    struct label_style uncut = {.size = note_style.size, .room = INFINITY};
    size_t length = strcspn(text, " ");

    while (text[length]) {
        size_t longer = length + 1 + strcspn(text + length + 1, " ");
        char *row = must_format("%.*s", (int)longer, text);
        bool fits = label_width(cairo, row, uncut) <= TEXT_WIDTH;

        free(row);
        if (!fits)
            break;
        length = longer;
    }
    return must_format("%.*s", (int)length, text);
}

static void put_note(struct pen *pen, const char *note)
{
    while (note && *note) {
        char *row = first_row(pen->cairo, note);

        pen->y += NOTE_ROW_HEIGHT;
        put(pen, MARGIN, pen->y - 2, row, note_style);
        note += strlen(row);
        note += strspn(note, " ");
        free(row);
    }
}

static double put_picture(struct pen pen, const struct plot *plot)
{
    if (plot->title) {
        put(&pen, MARGIN, pen.y + 5, plot->title, title_style);
        pen.y += ROW_HEIGHT + 2;
    }
    put_legend(&pen, plot);
    pen.y += MARGIN;
    put_area(&pen, plot);
    put_note(&pen, plot->note);
    return ceil(pen.y + MARGIN);
}

/* The height depends on how many rows the legend and the note take. */
static double picture_height(cairo_t *cairo, const struct plot *plot)
{
    return put_picture((struct pen){cairo, false, MARGIN}, plot);
}

static void picture_draw(cairo_t *cairo, const struct plot *plot)
{
    cairo_set_source_rgb(cairo, 1, 1, 1);
    cairo_paint(cairo);
    put_picture((struct pen){cairo, true, MARGIN}, plot);
}

/* A failed write is left for output_finish() to report, whose message says more than cairo's. */
static cairo_status_t write_bytes(void *stream, const unsigned char *bytes, unsigned length)
{
    fwrite(bytes, 1, length, stream);
    return CAIRO_STATUS_SUCCESS;
}

/* Takes ownership of the surface. Hinting is off, so that text is equally wide in every format. */
static cairo_t *context_on(cairo_surface_t *surface)
{
    cairo_t *cairo = cairo_create(surface);
    cairo_font_options_t *options = cairo_font_options_create();

    cairo_font_options_set_hint_style(options, CAIRO_HINT_STYLE_NONE);
    cairo_font_options_set_hint_metrics(options, CAIRO_HINT_METRICS_OFF);
    cairo_font_options_set_antialias(options, CAIRO_ANTIALIAS_GRAY);
    cairo_set_font_options(cairo, options);
    cairo_font_options_destroy(options);
    cairo_surface_destroy(surface);
    return cairo;
}

static cairo_surface_t *surface_for(enum picture_format format, double height, FILE *stream)
{
    if (format == PICTURE_PDF)
        return cairo_pdf_surface_create_for_stream(write_bytes, stream, PICTURE_WIDTH, height);
    if (format == PICTURE_SVG) {
        cairo_surface_t *surface =
            cairo_svg_surface_create_for_stream(write_bytes, stream, PICTURE_WIDTH, height);
        cairo_svg_surface_set_document_unit(surface, CAIRO_SVG_UNIT_PT);
        return surface;
    }
    cairo_surface_t *surface = cairo_image_surface_create(
        CAIRO_FORMAT_RGB24, (int)lround(PICTURE_WIDTH * PIXELS_PER_POINT),
        (int)lround(height * PIXELS_PER_POINT));
    cairo_surface_set_device_scale(surface, PIXELS_PER_POINT, PIXELS_PER_POINT);
    return surface;
}

const char *memtrace_plot_render(const struct plot *plot, enum picture_format format, FILE *stream)
{
    cairo_t *cairo = context_on(cairo_image_surface_create(CAIRO_FORMAT_RGB24, 1, 1));
    double height = picture_height(cairo, plot);

    cairo_destroy(cairo);
    cairo = context_on(surface_for(format, height, stream));
    picture_draw(cairo, plot);

    cairo_surface_t *surface = cairo_get_target(cairo);
    cairo_status_t status = cairo_status(cairo);
    if (!status && format == PICTURE_PNG)
        status = cairo_surface_write_to_png_stream(surface, write_bytes, stream);
    cairo_surface_finish(surface);
    status = status ? status : cairo_surface_status(surface);
    cairo_destroy(cairo);
    return status ? cairo_status_to_string(status) : NULL;
}
