#include "text/site_text.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/names.h"

#define FEWEST_COLUMNS 8 /* A part with less room than this is left out. */

static bool follows_operator(const char *name, const char *at)
{
    const size_t length = strlen("operator");

    while (at > name && at[-1] == '<')
        at--;
    return (size_t)(at - name) >= length && strncmp(at - length, "operator", length) == 0;
}

static char *without_template_arguments(const char *name)
{
    char *plain = must_calloc(4 * strlen(name) + 1, 1), *end = plain;
    unsigned depth = 0;

    for (const char *at = name; *at; at++) {
        /* In Python's <module> and f.<locals>.g the brackets are part of the name. */
        if (*at == '<' && at > name && at[-1] != '.' && !follows_operator(name, at)) {
            if (!depth++)
                end = stpcpy(end, "<...");
        } else if (*at == '>' && depth) {
            if (!--depth)
                *end++ = '>';
        } else if (!depth) {
            *end++ = *at;
        }
    }
    return plain;
}

/* If the name is too wide, its template arguments become <...>. */
static struct phrase function_phrase(const char *function, int columns)
{
    if (strlen(function) <= (size_t)columns)
        return phrase_of(function, columns);

    char *plain = without_template_arguments(function);
    struct phrase phrase = phrase_of(plain, columns);
    free(plain);
    return phrase;
}

/* Many packages have an __init__.py, so that name alone says nothing. */
static const char *short_path(const char *path)
{
    const char *name = file_name_of(path);

    if (name == path || (strcmp(name, "__init__.py") != 0 && strcmp(name, "__main__.py") != 0))
        return name;
    for (name--; name > path && name[-1] != '/';)
        name--;
    return name;
}

/* Shortens the file name if need be, and keeps the line number whole. */
static struct phrase place_phrase(const struct site *site, int columns)
{
    struct phrase number = {""};

    if (site->file && site->line)
        number = phrase_format(":%" PRIu32, site->line);
    else if (!site->file && !site->function)
        number = phrase_format("+0x%" PRIx64, site->offset);

    int room = columns - text_width(number.text);
    const char *name = short_path(site->file ? site->file : site->library);
    if (room < 4)
        return phrase_of(name, columns);
    return phrase_format("%s%s", phrase_of(name, room).text, number.text);
}

struct phrase site_phrase(const struct site *site, int columns)
{
    if (!site->file && !site->library)
        return function_phrase(site->function ? site->function : "(line not recorded)", columns);

    struct phrase place = place_phrase(site, columns);
    int room = columns - text_width(place.text) - (int)strlen(" ()");
    bool needs_function = site->library || !site->line;
    if (!site->function || !needs_function || room < FEWEST_COLUMNS)
        return place;
    return phrase_format("%s (%s)", function_phrase(site->function, room).text, place.text);
}

struct phrase site_detail(const struct site *site, int columns)
{
    if (columns < FEWEST_COLUMNS)
        return (struct phrase){""};
    if (site->source)
        return phrase_of(site->source, columns);
    if (site->function && site->line && !site->library)
        return phrase_format("in %s", phrase_of(site->function, columns - 3).text);
    return (struct phrase){""};
}

struct phrase site_with_source(const struct site *site, int columns)
{
    struct phrase place = site_phrase(site, columns);
    struct phrase detail = site_detail(site, columns - text_width(place.text) - 3);

    return *detail.text ? phrase_format("%s   %s", place.text, detail.text) : place;
}
