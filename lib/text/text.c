#include "text/text.h"

#include <langinfo.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/memory.h"

#define ELLIPSIS "..."
#define ELLIPSIS_WIDTH 3
/* Escaping turns one byte into at most four, as in "\xff". */
#define MAX_GROWTH 4

bool locale_is_utf8(void)
{
    return strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
}

size_t utf8_decode(const char *text, uint32_t *code)
{
    utf8proc_int32_t found;
    utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &found);

    *code = (uint32_t)found;
    return length < 0 ? 0 : (size_t)length;
}

/* Control and formatting characters can move a terminal's cursor, or reorder, join or hide the text
 * around them. An unassigned one has no known width, and some are not valid in XML. */
bool is_printable(uint32_t code)
{
    const utf8proc_property_t *property = utf8proc_get_property((utf8proc_int32_t)code);

    return property->category != UTF8PROC_CATEGORY_CN && !property->control_boundary &&
           !property->ignorable;
}

static bool is_safe(uint32_t code)
{
    return is_printable(code) && (code < 0x80 || locale_is_utf8());
}

/* Writes one character or one invalid byte, escaped if need be. Returns how many bytes of the text
 * it consumed. */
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

char *text_for_file(const char *text)
{
    char *escaped = must_calloc(strlen(text) + 1, MAX_GROWTH), *out = escaped;

    while (*text) {
        uint32_t code;
        size_t length = utf8_decode(text, &code);

        if (length && is_printable(code))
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

/* Returns the next character's length in bytes, and adds its width in columns to *width. */
static size_t measure_one(const char *text, int *width)
{
    uint32_t code;
    size_t length = utf8_decode(text, &code);

    *width += length > 1 ? utf8proc_charwidth((utf8proc_int32_t)code) : 1;
    return length ? length : 1;
}

int text_width(const char *text)
{
    int width = 0;

    while (*text)
        text += measure_one(text, &width);
    return width;
}

/* Returns the length of the longest prefix within both limits. Columns alone do not limit the
 * bytes, because combining marks have no width. */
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
    /* Leave room in the phrase, so that it still fits when it becomes part of another. */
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
