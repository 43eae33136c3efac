#include "text/text.h"

#include <langinfo.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "base/memory.h"

#define ELLIPSIS "..."
#define ELLIPSIS_WIDTH 3
/* "\xff" is the most that one byte becomes. */
#define MAX_GROWTH 4

bool locale_is_utf8(void)
{
    return strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
}

/* mbrtowc() would not do: JSON is UTF-8 in every locale. */
size_t utf8_decode(const char *text, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    size_t length = bytes[0] >= 0xF0 ? 4 : bytes[0] >= 0xE0 ? 3 : 2;

    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xC0 || bytes[0] >= 0xF8)
        return 0;
    *code &= 0x7FU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3F);
    }
    bool surrogate = *code >= 0xD800 && *code <= 0xDFFF;
    return *code < least[length] || *code > 0x10FFFF || surrogate ? 0 : length;
}

/* These have no width, but reorder, join or hide the text around them. */
static bool is_invisible(uint32_t code)
{
    return code == 0xAD || code == 0x61C || (code >= 0x200B && code <= 0x200F) ||
           (code >= 0x2028 && code <= 0x202E) || (code >= 0x2060 && code <= 0x206F) ||
           (code >= 0xFE00 && code <= 0xFE0F) || code == 0xFEFF || code >= 0xE0000;
}

static bool is_safe(uint32_t code)
{
    if (code < 0xA0)
        return code >= ' ' && code <= '~';
    return locale_is_utf8() && !is_invisible(code) && wcwidth((wchar_t)code) >= 0;
}

/* Writes one character, or one invalid byte. Returns how many bytes of the text that took. */
static size_t escape_one(const char *text, char **out)
{
    uint32_t code;
    size_t length = utf8_decode(text, &code);

    if (length && is_safe(code)) {
        *out = mempcpy(*out, text, length);
        return length;
    }
    if (length > 1 && code <= 0xFFFF && locale_is_utf8()) {
        *out += sprintf(*out, "\\u%04x", code);
        return length;
    }
    if (*text == '\n' || *text == '\t' || *text == '\r')
        *out += sprintf(*out, "\\%c", *text == '\n' ? 'n' : *text == '\t' ? 't' : 'r');
    else
        *out += sprintf(*out, "\\x%02x", (unsigned char)*text);
    return 1;
}

char *text_escaped(const char *text)
{
    char *escaped = must_calloc(strlen(text) + 1, MAX_GROWTH), *out = escaped;

    while (*text)
        text += escape_one(text, &out);
    return escaped;
}

bool suits_a_file(uint32_t code)
{
    bool is_noncharacter = (code & 0xFFFE) == 0xFFFE || (code >= 0xFDD0 && code <= 0xFDEF);

    return code < 0xA0 ? is_safe(code) : !is_invisible(code) && !is_noncharacter;
}

char *text_for_file(const char *text)
{
    char *escaped = must_calloc(strlen(text) + 1, MAX_GROWTH), *out = escaped;

    while (*text) {
        uint32_t code;
        size_t length = utf8_decode(text, &code);

        if (length && suits_a_file(code))
            out = mempcpy(out, text, length);
        else if (length > 1)
            out += sprintf(out, code > 0xFFFF ? "\\U%08x" : "\\u%04x", code);
        else
            escape_one((const char[]){*text, '\0'}, &out);
        text += length ? length : 1;
    }
    return escaped;
}

static bool is_plain_word(const char *text)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_@%+=:,./-";

    return *text && text[strspn(text, plain)] == '\0';
}

char *text_shell_quoted(const char *text)
{
    if (is_plain_word(text))
        return must_strdup(text);

    char *escaped = text_escaped(text);
    bool needs_escapes = strcmp(escaped, text) != 0 || strchr(text, '\'');
    free(escaped);
    if (!needs_escapes)
        return must_format("'%s'", text);

    char *quoted = must_calloc(strlen(text) + 1, MAX_GROWTH), *out = stpcpy(quoted, "$'");
    while (*text) {
        if (*text == '\'' || *text == '\\')
            *out++ = '\\';
        text += escape_one(text, &out);
    }
    *out = '\'';
    return quoted;
}

/* Returns the length of the next character, and adds its width. */
static size_t measure_one(const char *text, int *width)
{
    uint32_t code;
    size_t length = utf8_decode(text, &code);
    int columns = length > 1 ? wcwidth((wchar_t)code) : 1;

    *width += columns < 0 ? 1 : columns;
    return length ? length : 1;
}

int text_width(const char *text)
{
    int width = 0;

    while (*text)
        text += measure_one(text, &width);
    return width;
}

/* Combining marks have bytes but no width, so both can run out first. */
static size_t prefix_within(const char *text, int columns, size_t most_bytes)
{
    size_t length = 0;

    for (int width = 0; text[length];) {
        size_t longer = length + measure_one(text + length, &width);
        if (width > columns || longer > most_bytes)
            break;
        length = longer;
    }
    return length;
}

size_t text_fitting(const char *text, int columns)
{
    return prefix_within(text, columns, SIZE_MAX);
}

struct phrase phrase_of(const char *text, int columns)
{
    /* Few enough bytes that the phrase still fits when it becomes part of another. */
    size_t most_bytes = 4 * (size_t)(columns < 100 ? columns : 100);
    char *escaped = text_escaped(text);
    size_t length = prefix_within(escaped, columns, most_bytes);
    bool cut = escaped[length] != '\0';

    if (cut)
        length = prefix_within(escaped, columns - ELLIPSIS_WIDTH, most_bytes);
    struct phrase phrase = phrase_format("%.*s%s", (int)length, escaped, cut ? ELLIPSIS : "");
    free(escaped);
    return phrase;
}
