/* The cumulative distributions of allocations' sizes and lifetimes. */
#include "base/units.h"
#include "view/figures/parts.h"

struct plot plot_of_sizes(bool by_bytes)
{
    return (struct plot){
        .x = {.label = "allocation size", .unit = UNIT_BYTES, .is_log = true},
        .y = {.label = by_bytes ? "cumulative share by bytes" : "cumulative share by count",
              .unit = UNIT_SHARE},
    };
}

static uint64_t total_of(const struct cdf *cdf)
{
    struct cdf_point points[CDF_MAX_POINTS];
    size_t count = cdf_unpack(cdf, points);

    return count ? points[count - 1].blocks : 0;
}

void add_cdf(struct plot *plot, const struct cdf *cdf, enum ink ink, const char *label)
{
    struct cdf_point points[CDF_MAX_POINTS];
    size_t count = cdf_unpack(cdf, points);

    if (!count)
        return;
    struct series *series = plot_add(plot, MARK_STAIRS, ink, label);
    series_add(series, (double)points[0].size, 0);
    for (size_t i = 0; i < count; i++)
        series_add(series, (double)points[i].size,
                   (double)points[i].blocks / (double)points[count - 1].blocks);
}

static void draw_sizes(const struct figure_subject *subject, const struct cdf *curves,
                       bool by_bytes)
{
    /* The dotted line of `all` is drawn last, because it often lies on one of the others. */
    static const struct {
        enum curve curve;
        enum ink ink;
        const char *name;
    } lines[] = {
        {CURVE_PERSISTENT, INK_BLUE, "persistent"},
        {CURVE_TEMPORARY, INK_ORANGE, "temporary"},
        {CURVE_ALL, INK_BLACK, "all"},
    };
    struct plot plot = plot_of_sizes(by_bytes);

    if (!curves[CURVE_ALL].length)
        return;
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        const struct cdf *cdf = &curves[lines[i].curve];
        struct phrase total = (by_bytes ? show_bytes : show_count)(total_of(cdf));
        add_cdf(&plot, cdf, lines[i].ink, phrase_format("%s (%s)", lines[i].name, total.text).text);
    }
    add_figure(subject, &plot, by_bytes ? "sizes_by_bytes" : "sizes",
               note_on_lifetimes(subject->process));
}

static void draw_lifetimes(const struct figure_subject *subject)
{
    const struct cdf *cdf = &subject->space->history->lifetimes;
    uint64_t unfreed = subject->space->live_at_end.count;
    struct plot plot = {
        .x = {.label = "time until freed", .unit = UNIT_MICROSECONDS, .is_log = true},
        .y = {.label = "cumulative share by count", .unit = UNIT_SHARE},
    };

    if (!cdf->length)
        return;
    add_cdf(&plot, cdf, INK_BLUE,
            show_amount(total_of(cdf), "freed allocation", "freed allocations").text);
    struct phrase remark =
        phrase_format("Not shown: %s never freed.",
                      show_amount(unfreed, "allocation that was", "allocations that were").text);
    add_figure(subject, &plot, "lifetimes", unfreed ? remark.text : NULL);
}

void draw_distributions(const struct figure_subject *subject)
{
    draw_sizes(subject, subject->space->curves, false);
    draw_sizes(subject, subject->space->history->curves_by_bytes, true);
    draw_lifetimes(subject);
}
