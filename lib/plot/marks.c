#include "plot/marks.h"

#include <math.h>

#include "plot/labels.h"

#define LINE_WIDTH 1.3
#define THIN_LINE_WIDTH 0.45
#define SYMBOL_RADIUS 2.6
#define HATCH_SPACING 4.5
#define BARS_SHARE 0.8 /* of a category's width */

struct ink_style {
    double red, green, blue;
    double dashes[4];
    int dash_count;
    int corners; /* of its dots; 0 is round */
    int hatch;   /* the lines' slope, or 0 */
};

/* These are Okabe and Ito's colours, chosen for readers with colour blindness. The three without
 * hatching look dark, light and black when printed in grey. */
static const struct ink_style styles[INK_COUNT] = {
    [INK_BLUE] = {0.00, 0.45, 0.70, {0}, 0, 0, 0},
    [INK_ORANGE] = {0.90, 0.62, 0.00, {5, 2}, 2, 4, 0},
    [INK_BLACK] = {0.10, 0.10, 0.10, {1.3, 1.7}, 2, 3, 0},
    [INK_GREEN] = {0.00, 0.62, 0.45, {6, 1.7, 1.3, 1.7}, 4, 5, 1},
    [INK_RED] = {0.84, 0.37, 0.00, {2.7, 1.5}, 2, 6, -1},
    [INK_SKY] = {0.34, 0.71, 0.91, {10, 2}, 2, 4, 1},
    [INK_PURPLE] = {0.80, 0.47, 0.65, {3, 1.5, 3, 4.5}, 4, 3, -1},
    [INK_GREY] = {0.74, 0.74, 0.74, {1.3, 1.3, 1.3, 4}, 4, 0, -1},
};

static const struct ink_style *use_colour(cairo_t *cairo, enum ink ink)
{
    const struct ink_style *style = &styles[ink % INK_COUNT];

    cairo_set_source_rgb(cairo, style->red, style->green, style->blue);
    return style;
}

static void stroke(cairo_t *cairo, double width, const double *dashes, int dash_count)
{
    cairo_set_line_width(cairo, width);
    cairo_set_dash(cairo, dashes, dash_count, 0);
    cairo_stroke(cairo);
    cairo_set_dash(cairo, NULL, 0, 0);
}

static void hatch(cairo_t *cairo, int slope)
{
    double left, top, right, bottom;

    cairo_save(cairo);
    cairo_clip(cairo);
    cairo_clip_extents(cairo, &left, &top, &right, &bottom);
    double height = bottom - top;
    for (int i = 0; i * HATCH_SPACING < right - left + height; i++) {
        cairo_move_to(cairo, left - height + i * HATCH_SPACING, slope > 0 ? bottom : top);
        cairo_rel_line_to(cairo, height, slope > 0 ? -height : height);
    }
    cairo_set_source_rgb(cairo, 0.25, 0.25, 0.25);
    stroke(cairo, THIN_LINE_WIDTH, NULL, 0);
    cairo_restore(cairo);
}

/* The outline keeps a spike visible, however brief it was. */
static void fill(cairo_t *cairo, enum ink ink)
{
    const struct ink_style *style = use_colour(cairo, ink);

    cairo_fill_preserve(cairo);
    cairo_set_line_width(cairo, THIN_LINE_WIDTH);
    cairo_stroke_preserve(cairo);
    if (style->hatch)
        hatch(cairo, style->hatch);
    cairo_new_path(cairo);
}

/* Strokes or fills cairo's current path in the style of this series. */
static void paint(cairo_t *cairo, const struct series *series)
{
    const struct ink_style *dashed = &styles[(series->ink + series->ink / INK_COUNT) % INK_COUNT];

    use_colour(cairo, series->ink);
    switch (series->mark) {
    case MARK_LINE:
    case MARK_STAIRS:
        stroke(cairo, LINE_WIDTH, dashed->dashes, series->is_solid ? 0 : dashed->dash_count);
        break;
    case MARK_LEVEL:
        stroke(cairo, 1, (const double[]){7, 3}, 2);
        break;
    case MARK_MOMENTS:
        stroke(cairo, THIN_LINE_WIDTH, (const double[]){1, 1.5}, 2);
        break;
    case MARK_CROSS:
        stroke(cairo, LINE_WIDTH, NULL, 0);
        break;
    case MARK_DOTS:
    case MARK_PEAK:
        cairo_fill(cairo);
        break;
    default:
        fill(cairo, series->ink);
    }
}

static void path_polygon(cairo_t *cairo, struct point centre, int corners, double radius)
{
    cairo_new_sub_path(cairo);
    for (int i = 0; i < corners; i++) {
        double angle = 2 * M_PI * i / corners;
        cairo_line_to(cairo, centre.x + radius * sin(angle), centre.y + radius * cos(angle));
    }
    cairo_close_path(cairo);
}

static void path_symbol(cairo_t *cairo, const struct series *series, struct point at)
{
    const double radius = SYMBOL_RADIUS;
    int corners = series->mark == MARK_PEAK ? 3 : styles[series->ink % INK_COUNT].corners;

    if (series->mark == MARK_CROSS) {
        cairo_move_to(cairo, at.x - radius, at.y - radius);
        cairo_line_to(cairo, at.x + radius, at.y + radius);
        cairo_move_to(cairo, at.x - radius, at.y + radius);
        cairo_line_to(cairo, at.x + radius, at.y - radius);
    } else if (corners) {
        path_polygon(cairo, at, corners, 1.35 * radius);
    } else {
        cairo_new_sub_path(cairo);
        cairo_arc(cairo, at.x, at.y, radius, 0, 2 * M_PI);
    }
}

static void path_line(cairo_t *cairo, struct point from, struct point to)
{
    cairo_move_to(cairo, from.x, from.y);
    cairo_line_to(cairo, to.x, to.y);
}

static struct point place_of(const struct plot_area *area, struct point point)
{
    return (struct point){area_x(area, point.x), area_y(area, point.y)};
}

static void path_curve(cairo_t *cairo, const struct series *series, const struct plot_area *area)
{
    double bottom = area->box.top + area->box.height;
    struct point last = place_of(area, series->points.items[0]);

    cairo_move_to(cairo, last.x, series->mark == MARK_AREA ? bottom : last.y);
    for (size_t i = 0; i < series->points.count; i++) {
        struct point next = place_of(area, series->points.items[i]);
        if (series->mark != MARK_LINE)
            cairo_line_to(cairo, next.x, last.y);
        cairo_line_to(cairo, next.x, next.y);
        last = next;
    }
    if (series->mark == MARK_AREA) {
        cairo_line_to(cairo, last.x, bottom);
        cairo_close_path(cairo);
    }
}

static void path_point(cairo_t *cairo, const struct series *series, const struct plot_area *area,
                       struct point point)
{
    const struct box *box = &area->box;
    struct point at = place_of(area, point);

    if (series->mark == MARK_LEVEL)
        path_line(cairo, (struct point){box->left, at.y},
                  (struct point){box->left + box->width, at.y});
    else if (series->mark == MARK_MOMENTS)
        path_line(cairo, (struct point){at.x, box->top + box->height},
                  (struct point){at.x, box->top});
    else if (series->mark == MARK_SPANS)
        cairo_rectangle(cairo, at.x, box->top, area_x(area, point.y) - at.x, box->height);
    else
        path_symbol(cairo, series,
                    (struct point){at.x, at.y - (series->mark == MARK_PEAK) * 2 * SYMBOL_RADIUS});
}

static void draw_bars(cairo_t *cairo, const struct plot *plot, const struct plot_area *area,
                      const struct series *series)
{
    size_t position = 0, count = 0;

    for (size_t i = 0; i < plot->series.count; i++) {
        position = plot->series.items[i] == series ? count : position;
        count += plot->series.items[i]->mark == MARK_BARS && plot->series.items[i]->points.count;
    }
    double group = fmin(BARS_SHARE * (area_x(area, 1) - area_x(area, 0)), 40 * (double)count);
    double width = group / (double)count, bottom = area->box.top + area->box.height;
    struct label_style value = {.size = 6.5, .room = INFINITY, .align = ALIGN_CENTRE};

    if (label_width(cairo, "1000 MiB", value) > width)
        value = (struct label_style){.size = value.size, .room = INFINITY, .angle = M_PI / 2};

    for (size_t i = 0; i < series->points.count; i++) {
        struct point top = place_of(area, series->points.items[i]);
        double left = top.x - group / 2 + width * (double)position;

        cairo_rectangle(cairo, left + width / 20, top.y, width - width / 10, bottom - top.y);
        paint(cairo, series);
        if (width > value.size)
            label_draw(cairo, left + width / 2, top.y - 4,
                       show_value(plot->y.unit, series->points.items[i].y).text, value);
    }
}

void draw_series(cairo_t *cairo, const struct plot *plot, const struct plot_area *area)
{
    cairo_set_line_join(cairo, CAIRO_LINE_JOIN_BEVEL);
    for (size_t i = 0; i < plot->series.count; i++) {
        const struct series *series = plot->series.items[i];

        if (!series->points.count)
            continue;
        if (series->mark == MARK_BARS) {
            draw_bars(cairo, plot, area, series);
            continue;
        }
        if (series->mark == MARK_LINE || series->mark == MARK_STAIRS || series->mark == MARK_AREA) {
            path_curve(cairo, series, area);
        } else {
            for (size_t j = 0; j < series->points.count; j++)
                path_point(cairo, series, area, series->points.items[j]);
        }
        paint(cairo, series);
    }
}

void draw_key(cairo_t *cairo, const struct series *series, struct box box)
{
    struct point centre = {box.left + box.width / 2, box.top + box.height / 2};

    switch (series->mark) {
    case MARK_AREA:
    case MARK_BARS:
    case MARK_SPANS:
        cairo_rectangle(cairo, box.left, box.top, box.width, box.height);
        break;
    case MARK_DOTS:
    case MARK_PEAK:
    case MARK_CROSS:
        path_symbol(cairo, series, centre);
        break;
    case MARK_MOMENTS:
        path_line(cairo, (struct point){centre.x, box.top - 1},
                  (struct point){centre.x, box.top + box.height + 1});
        break;
    default:
        path_line(cairo, (struct point){box.left, centre.y},
                  (struct point){box.left + box.width, centre.y});
    }
    paint(cairo, series);
}
