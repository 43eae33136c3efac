/* Lays a plot out, with its title, legend, axes and note, and writes it in one of the formats.
 * Lengths are in points. */
#include "plot/render.h"

#include <cairo/cairo-pdf.h>
#include <cairo/cairo-svg.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "plot/lettering.h"
#include "plot/marks.h"

#define PICTURE_WIDTH 396 /* 5.5 inches: the text of a paper in one column */
#define PIXELS_PER_POINT (200 / 72.0)
#define MARGIN 6
#define TEXT_WIDTH (PICTURE_WIDTH - 2 * MARGIN)
#define FIELD_HEIGHT 160
#define RIGHT_ROOM 16 /* for half of the last tick's text */
#define ROW_HEIGHT 12
#define NOTE_ROW_HEIGHT 9
#define TICK_LENGTH 3
#define KEY_GAP 4
#define LEGEND_GAP 10
#define HEADROOM 1.08
#define HEADROOM_OF_BARS 1.3 /* for their values */
#define SLANT (M_PI / 5)
#define SLANTED_ROOM 90

static const struct lettering title_style = {.size = 9.5, .room = TEXT_WIDTH, .is_bold = true};
static const struct lettering label_style = {.size = 9, .room = TEXT_WIDTH, .align = ALIGN_CENTRE};
static const struct lettering tick_style = {.size = 8, .room = INFINITY, .align = ALIGN_CENTRE};
static const struct lettering legend_style = {.size = 8, .room = TEXT_WIDTH - 30};
static const struct lettering note_style = {.size = 7, .room = TEXT_WIDTH};

/* It goes down the picture twice: once to measure, and once to draw. */
struct pen {
    cairo_t *cairo;
    bool draws;
    double y;
};

static void put(const struct pen *pen, double x, double y, const char *text, struct lettering style)
{
    if (pen->draws)
        letter(pen->cairo, x, y, text, style);
}

static void widen(struct extent *extent, double value)
{
    *extent = (struct extent){fmin(extent->least, value), fmax(extent->most, value)};
}

/* Returns whether symbols lie at the ends of x, and so need room there. */
static bool find_extents(const struct plot *plot, struct extent *x, struct extent *y)
{
    bool has_dots = false;

    *x = *y = (struct extent){INFINITY, -INFINITY};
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

static void fit_scales(const struct plot *plot, struct field *field)
{
    struct extent x, y;
    double headroom = plot->categories.count ? HEADROOM_OF_BARS : HEADROOM;

    if (find_extents(plot, &x, &y) && !plot->x.is_log) {
        double room = (x.most - x.least) / 30;
        x = (struct extent){plot->x.from_zero ? x.least : x.least - room, x.most + room};
    }
    if (!plot->y.is_log)
        y.least = plot->y.base;
    y.most = plot->y.unit == UNIT_SHARE ? 1.03 : y.least + (y.most - y.least) * headroom;
    field->x = scale_for(&plot->x, x, 7);
    field->y = scale_for(&plot->y, y, 5);
    if (plot->categories.count)
        field->x = (struct scale){.ends = {-0.5, (double)plot->categories.count - 0.5}};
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
        double width = key + KEY_GAP + letter_width(pen->cairo, series->label, legend_style);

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

static void put_label(const struct pen *pen, struct point at, const char *label, const char *unit,
                      struct lettering style)
{
    if (!label)
        return;
    char *text = unit ? must_format("%s (%s)", label, unit) : must_strdup(label);
    put(pen, at.x, at.y, text, style);
    free(text);
}

static void rule(cairo_t *cairo, struct point from, struct point by, double grey)
{
    cairo_set_source_rgb(cairo, grey, grey, grey);
    cairo_set_line_width(cairo, 0.6);
    cairo_move_to(cairo, from.x, from.y);
    cairo_rel_line_to(cairo, by.x, by.y);
    cairo_stroke(cairo);
}

static void draw_field(cairo_t *cairo, const struct plot *plot, const struct field *field)
{
    const struct box *box = &field->box;
    double bottom = box->top + box->height;
    struct lettering beside = tick_style;

    beside.align = ALIGN_RIGHT;
    for (size_t i = 0; i < field->y.tick_count; i++) {
        struct point at = {box->left, field_y(field, field->y.ticks[i].value)};
        rule(cairo, at, (struct point){box->width, 0}, 0.9);
        rule(cairo, at, (struct point){-TICK_LENGTH, 0}, 0);
        letter(cairo, at.x - TICK_LENGTH - 2, at.y, field->y.ticks[i].text, beside);
    }
    for (size_t i = 0; i < field->x.tick_count; i++) {
        struct point at = {field_x(field, field->x.ticks[i].value), bottom};
        if (field->x.is_log)
            rule(cairo, at, (struct point){0, -box->height}, 0.9);
        rule(cairo, at, (struct point){0, TICK_LENGTH}, 0);
        letter(cairo, at.x, bottom + TICK_LENGTH + 6, field->x.ticks[i].text, tick_style);
    }
    /* The axes lie under the data, so that they hide no spike at the very start. */
    rule(cairo, (struct point){box->left, bottom}, (struct point){box->width, 0}, 0);
    rule(cairo, (struct point){box->left, bottom}, (struct point){0, -box->height}, 0);
    draw_series(cairo, plot, field);
}

static void put_categories(struct pen *pen, const struct plot *plot, const struct field *field)
{
    struct lettering style = tick_style;
    double widest = 0, height = ROW_HEIGHT;

    for (size_t i = 0; i < plot->categories.count; i++)
        widest = fmax(widest, letter_width(pen->cairo, plot->categories.items[i], style));
    bool slants = widest > field->box.width / (double)plot->categories.count - 4;
    if (slants) {
        style.angle = SLANT;
        style.align = ALIGN_RIGHT;
        height += fmin(widest, SLANTED_ROOM) * sin(SLANT);
    }
    for (size_t i = 0; i < plot->categories.count; i++) {
        double x = field_x(field, (double)i);
        style.room = slants ? fmin(SLANTED_ROOM, (x - MARGIN) / cos(SLANT)) : INFINITY;
        put(pen, x, pen->y + 5, plot->categories.items[i], style);
    }
    pen->y += height;
}

static void put_field(struct pen *pen, const struct plot *plot)
{
    struct field field;
    struct lettering upright = label_style;
    double widest = 0;

    fit_scales(plot, &field);
    for (size_t i = 0; i < field.y.tick_count; i++)
        widest = fmax(widest, letter_width(pen->cairo, field.y.ticks[i].text, tick_style));
    double left = MARGIN + ROW_HEIGHT + fmax(widest, 16) + TICK_LENGTH + 4;
    field.box = (struct box){left, pen->y, PICTURE_WIDTH - RIGHT_ROOM - left, FIELD_HEIGHT};
    if (pen->draws)
        draw_field(pen->cairo, plot, &field);

    upright.angle = M_PI / 2;
    upright.room = FIELD_HEIGHT + 20;
    put_label(pen, (struct point){MARGIN + 4, pen->y + FIELD_HEIGHT / 2.0}, plot->y.label,
              field.y.unit, upright);
    pen->y += FIELD_HEIGHT + TICK_LENGTH;
    if (plot->categories.count)
        put_categories(pen, plot, &field);
    else
        pen->y += ROW_HEIGHT;
    put_label(pen, (struct point){left + field.box.width / 2, pen->y + 6}, plot->x.label,
              field.x.unit, label_style);
    pen->y += plot->x.label ? ROW_HEIGHT : 0;
}

/* As many whole words as fit in a row, and at least one. The caller frees them. */
static char *first_row(cairo_t *cairo, const char *text)
{
    struct lettering uncut = {.size = note_style.size, .room = INFINITY};
    size_t length = strcspn(text, " ");

    while (text[length]) {
        size_t longer = length + 1 + strcspn(text + length + 1, " ");
        char *row = must_format("%.*s", (int)longer, text);
        bool fits = letter_width(cairo, row, uncut) <= TEXT_WIDTH;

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
    put_field(&pen, plot);
    put_note(&pen, plot->note);
    return ceil(pen.y + MARGIN);
}

/* The height follows the legend and the note. */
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

/* The stream keeps its own errors, which say more than cairo's. */
static cairo_status_t write_bytes(void *stream, const unsigned char *bytes, unsigned length)
{
    fwrite(bytes, 1, length, stream);
    return CAIRO_STATUS_SUCCESS;
}

/* Without hinting, text has the same widths in every format. Takes over the surface. */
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
