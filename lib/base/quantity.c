#include "base/quantity.h"

#include <stddef.h>

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* tolower() would depend on the locale, which may not be set up yet. */
static int lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

/* Returns the text after the digits, or NULL if there are none or they overflow. */
static const char *read_digits(const char *text, uint64_t *value)
{
    if (!is_digit(*text))
        return NULL;
    for (*value = 0; is_digit(*text); text++) {
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, *text - '0', value))
            return NULL;
    }
    return text;
}

static bool read_unit(const char *text, uint64_t *unit)
{
    static const char prefixes[] = "kmgtp";

    *unit = 1;
    for (int i = 0; prefixes[i]; i++) {
        if (lower(*text) == prefixes[i]) {
            *unit = UINT64_C(1) << (10 * (i + 1));
            text += lower(text[1]) == 'i' ? 2 : 1;
            break;
        }
    }
    if (lower(*text) == 'b')
        text++;
    return *text == '\0';
}

bool parse_count(const char *text, uint64_t *count)
{
    uint64_t value;
    const char *rest = read_digits(text, &value);

    if (!rest || *rest)
        return false;
    *count = value;
    return true;
}

bool parse_size(const char *text, uint64_t *bytes)
{
    uint64_t whole, unit, fraction = 0, scale = 1;

    text = read_digits(text, &whole);
    if (!text)
        return false;
    if (*text == '.') {
        if (!is_digit(*++text))
            return false;
        for (; is_digit(*text); text++) {
            if (scale <= UINT64_MAX / 100) {
                fraction = fraction * 10 + (uint64_t)(*text - '0');
                scale *= 10;
            }
        }
    }
    if (text[0] == ' ' && text[1])
        text++;
    if (!read_unit(text, &unit) || (unit == 1 && fraction))
        return false;

    __uint128_t total = (__uint128_t)whole * unit + (__uint128_t)fraction * unit / scale;
    if (total > UINT64_MAX)
        return false;
    *bytes = (uint64_t)total;
    return true;
}
