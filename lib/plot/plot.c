#include "plot/plot.h"

#include <cairo/cairo-pdf.h>
#include <cairo/cairo-svg.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/output_file.h"
#include "plot/layout.h"

#define PIXELS_PER_POINT (200 / 72.0)

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

/* fontconfig links what it keeps by offsets, which the leak checker cannot follow. */
const char *__lsan_default_suppressions(void)
{
    return "leak:libfontconfig.so";
}

const char *__lsan_default_options(void)
{
    return "print_suppressions=0";
}
#endif

struct series *plot_add(struct plot *plot, enum mark mark, enum ink ink, const char *label)
{
    struct series *series = must_calloc(1, sizeof(*series));

    *series = (struct series){.mark = mark, .ink = ink, .label = label ? must_strdup(label) : NULL};
    ARRAY_PUSH(plot->series, series);
    return series;
}

void series_add(struct series *series, double x, double y)
{
    if (isfinite(x) && isfinite(y))
        ARRAY_PUSH(series->points, (struct point){x, y});
}

void plot_clear(struct plot *plot)
{
    for (size_t i = 0; i < plot->series.count; i++) {
        free(plot->series.items[i]->label);
        free(plot->series.items[i]->points.items);
        free(plot->series.items[i]);
    }
    free(plot->series.items);
    free(plot->categories.items);
    *plot = (struct plot){0};
}

bool picture_format_of(const char *path, enum picture_format *format)
{
    const char *dot = strrchr(path, '.');

    for (*format = 0; dot && *format < PICTURE_FORMATS; ++*format) {
        if (strcasecmp(dot + 1, picture_extensions[*format]) == 0)
            return true;
    }
    *format = PICTURE_PDF;
    return false;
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

static cairo_status_t render(const struct plot *plot, enum picture_format format, FILE *stream)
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
    return status;
}

char *plot_save(const struct plot *plot, const char *path, enum picture_format format)
{
    struct output_file file;
    char *error = output_open(&file, path);

    if (error)
        return error;
    cairo_status_t status = render(plot, format, file.stream);
    if (!status)
        return output_finish(&file);
    output_discard(&file);
    return must_format("cannot draw %s: %s", path, cairo_status_to_string(status));
}
