#include "plot/render.h"

#include <cairo/cairo-pdf.h>
#include <cairo/cairo-svg.h>
#include <math.h>

#include "plot/layout.h"

#define PIXELS_PER_POINT (200 / 72.0)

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
