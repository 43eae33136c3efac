#include "plot/scale.h"

#include <math.h>
#include <stdio.h>

#include "base/units.h"

struct unit_multiple {
    double size;
    const char *name;
};

static const struct unit_multiple byte_multiples[] = {
    {1, "B"},        {0x1p10, "KiB"}, {0x1p20, "MiB"}, {0x1p30, "GiB"},
    {0x1p40, "TiB"}, {0x1p50, "PiB"}, {0x1p60, "EiB"},
};
static const struct unit_multiple time_multiples[] = {
    {1, "\u00b5s"}, {1e3, "ms"}, {1e6, "s"}, {6e7, "min"}, {3.6e9, "h"},
};
static const struct unit_multiple number_multiples[] = {
    {1, NULL}, {1e6, "millions"}, {1e9, "billions"}, {1e12, "trillions"}};
#define DECIMAL_TIME_MULTIPLES 3

static struct unit_multiple largest_within(const struct unit_multiple *multiples, size_t count,
                                           double value)
{
    while (count > 1 && multiples[count - 1].size > value)
        count--;
    return multiples[count - 1];
}

static struct unit_multiple multiple_for(enum unit unit, double value, bool is_log)
{
    if (unit == UNIT_BYTES)
        return largest_within(byte_multiples, COUNT_OF(byte_multiples), value);
    if (unit == UNIT_MICROSECONDS && is_log)
        return largest_within(time_multiples, DECIMAL_TIME_MULTIPLES, value);
    if (unit == UNIT_MICROSECONDS)
        return largest_within(time_multiples, COUNT_OF(time_multiples), value / 3);
    if (unit == UNIT_SHARE)
        return (struct unit_multiple){0.01, "%"};
    return largest_within(number_multiples, is_log ? 1 : COUNT_OF(number_multiples), value);
}

static struct tick *add_tick(struct scale *scale, double value)
{
    struct tick *tick = &scale->ticks[scale->tick_count++];

    tick->value = value;
    return tick;
}

/* Rounds to 1, 2 or 5 times a power of ten. */
static double round_stride(double rough)
{
    double power = pow(10, floor(log10(rough))), digit = rough / power;

    return power * (digit < 1.5 ? 1 : digit < 3.2 ? 2 : digit < 7.1 ? 5 : 10);
}

static void make_linear(struct scale *scale, enum unit unit, int about_ticks)
{
    struct value_range ends = scale->ends;
    struct unit_multiple multiple = multiple_for(unit, fmax(ends.high, -ends.low), false);
    double stride = round_stride((ends.high - ends.low) / multiple.size / about_ticks);

    if (unit != UNIT_NUMBER && multiple.size == 1)
        stride = fmax(stride, 1);
    int decimals = (int)fmax(0, ceil(-log10(stride) - 1e-9));
    double first = ceil(ends.low / multiple.size / stride - 1e-9);

    scale->unit = multiple.name;
    while (scale->tick_count < MAX_TICKS) {
        double shown = (first + (double)scale->tick_count) * stride;
        if (shown > ends.high / multiple.size + stride * 1e-9)
            break;
        struct tick *tick = add_tick(scale, shown * multiple.size);
        snprintf(tick->text, sizeof(tick->text), "%.*f", decimals, shown);
    }
}

/* On a logarithmic axis each tick has its own unit, and there is a tick at each end. */
static void make_logarithmic(struct scale *scale, enum unit unit, int about_ticks)
{
    static const int strides[] = {1, 2, 5, 10,
                                  20}; /* powers between ticks; these keep KiB and MiB */
    double base = unit == UNIT_BYTES ? 2 : 10;
    double low = log2(fmax(scale->ends.low, 1)) / log2(base);
    double high = log2(fmax(scale->ends.high, 1)) / log2(base);
    size_t choice = 0;

    while (choice + 1 < COUNT_OF(strides) && (high - low) / strides[choice] > about_ticks + 1)
        choice++;
    double stride = strides[choice];
    double first = floor(low / stride + 1e-9) * stride;
    double last = fmax(ceil(high / stride - 1e-9) * stride, first + stride);

    scale->unit = "log scale";
    /* A little room, so that a line at either end does not lie on the frame. */
    scale->ends = (struct value_range){pow(base, first - (last - first) / 50),
                                       pow(base, last + (last - first) / 50)};
    while (scale->tick_count < MAX_TICKS && first + (double)scale->tick_count * stride <= last) {
        struct tick *tick = add_tick(scale, pow(base, first + (double)scale->tick_count * stride));
        struct unit_multiple multiple = multiple_for(unit, tick->value, true);
        snprintf(tick->text, sizeof(tick->text), "%g%s%s", tick->value / multiple.size,
                 multiple.name ? " " : "", multiple.name ? multiple.name : "");
    }
}

struct scale scale_for(const struct axis *axis, struct value_range data, int about_ticks)
{
    struct scale scale = {.ends = data, .is_log = axis->is_log};

    if (data.low > data.high)
        scale.ends = (struct value_range){0, 1};
    if (axis->is_log) {
        make_logarithmic(&scale, axis->unit, about_ticks);
        return scale;
    }
    if (axis->from_zero)
        scale.ends.low = fmin(scale.ends.low, 0);
    if (scale.ends.low == scale.ends.high) {
        double room = fmax(1, fabs(scale.ends.high) * 1e-9);
        scale.ends.low -= scale.ends.low == 0 ? 0 : room;
        scale.ends.high += room;
    }
    make_linear(&scale, axis->unit, about_ticks);
    return scale;
}

double scale_place(const struct scale *scale, double value)
{
    struct value_range ends = scale->ends;

    if (scale->is_log)
        return log(fmax(value, 1) / ends.low) / log(ends.high / ends.low);
    return (value - ends.low) / (ends.high - ends.low);
}

struct phrase show_value(enum unit unit, double value)
{
    if (unit == UNIT_BYTES && value >= 0 && value < 0x1p64)
        return show_bytes((uint64_t)value);

    struct unit_multiple multiple = multiple_for(unit, value, false);
    return phrase_format("%.4g %s", value / multiple.size, multiple.name ? multiple.name : "");
}
