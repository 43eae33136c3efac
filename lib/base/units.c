#include "base/units.h"

#include <inttypes.h>
#include <string.h>

#include "base/memory.h"

static struct phrase three_digits(double value, const char *unit)
{
    return phrase_format("%.*f %s", value < 9.995 ? 2 : value < 99.95 ? 1 : 0, value, unit);
}

struct phrase show_bytes(uint64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes / 1024;
    size_t unit = 0;

    if (bytes < 1024)
        return phrase_format("%" PRIu64 " B", bytes);
    for (; value >= 1023.5 && unit + 1 < COUNT_OF(units); unit++)
        value /= 1024;
    return three_digits(value, units[unit]);
}

struct phrase show_size(uint64_t bytes, bool estimated)
{
    return phrase_format("%s%s", estimated && bytes ? "~" : "", show_bytes(bytes).text);
}

struct phrase show_count(uint64_t count)
{
    struct phrase digits = phrase_format("%" PRIu64, count), phrase;
    size_t length = strlen(digits.text), out = 0;

    for (size_t i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            phrase.text[out++] = ',';
        phrase.text[out++] = digits.text[i];
    }
    phrase.text[out] = '\0';
    return phrase;
}

struct phrase show_short_count(uint64_t count)
{
    double value = (double)count;
    int exponent = 0;

    if (count < 1000000000)
        return show_count(count);
    for (; value >= 9.995; exponent++)
        value /= 10;
    return phrase_format("%.2fe%d", value, exponent);
}

struct phrase show_duration(uint64_t micros)
{
    uint64_t seconds = micros / 1000000;

    if (micros < 1000)
        return phrase_format("%" PRIu64 " us", micros);
    if (micros < 999500)
        return three_digits((double)micros / 1e3, "ms");
    if (seconds < 60)
        return three_digits((double)micros / 1e6, "s");
    if (seconds < 3600)
        return phrase_format("%" PRIu64 " min %02" PRIu64 " s", seconds / 60, seconds % 60);
    return phrase_format("%" PRIu64 " h %02" PRIu64 " min", seconds / 3600, seconds / 60 % 60);
}

struct phrase show_share(uint64_t part, uint64_t whole)
{
    double percent = whole ? 100 * (double)part / (double)whole : 0;

    if (part && percent < 1)
        return phrase_format("<1%%");
    if (part < whole && percent > 99)
        return phrase_format(">99%%");
    return phrase_format("%.0f%%", percent);
}

struct phrase show_amount(uint64_t count, const char *one, const char *several)
{
    return phrase_format("%s %s", show_count(count).text, count == 1 ? one : several);
}
