#include "plot/labels.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "text/text.h"

#define CAPITAL_HEIGHT 0.72
#define MAX_KEPT_BYTES 200 /* of each end of a text that is too wide */
#define MAX_GROWTH 3       /* two bytes may become \u0100 */

static bool font_has(cairo_t *cairo, const char *character, size_t length)
{
    cairo_glyph_t *glyphs = NULL;
    int count = 0;
    cairo_status_t status =
        cairo_scaled_font_text_to_glyphs(cairo_get_scaled_font(cairo), 0, 0, character, (int)length,
                                         &glyphs, &count, NULL, NULL, NULL);
    bool found = status == CAIRO_STATUS_SUCCESS && count == 1 && glyphs[0].index;

    cairo_glyph_free(glyphs);
    return found;
}

/* Escapes control characters, and also any that the font would show as an empty box. */
static char *drawable(cairo_t *cairo, const char *text)
{
    char *escaped = text_for_file(text);
    char *result = must_calloc(strlen(escaped) + 1, MAX_GROWTH), *out = result;

    for (const char *at = escaped; *at;) {
        uint32_t code;
        size_t length = utf8_decode(at, &code);

        if (length == 1 || font_has(cairo, at, length))
            out = mempcpy(out, at, length);
        else
            out += sprintf(out, code > 0xFFFF ? "\\U%08x" : "\\u%04x", code);
        at += length;
    }
    free(escaped);
    return result;
}

static double advance_of(cairo_t *cairo, const char *text)
{
    cairo_text_extents_t extents;

    cairo_text_extents(cairo, text, &extents);
    return extents.x_advance;
}

static size_t character_start(const char *text, size_t at)
{
    while (at && (text[at] & 0xC0) == 0x80)
        at--;
    return at;
}

/* Selects the font, and returns the text shortened to fit. It is cut in the middle, because names
 * often differ only at their ends. */
static char *fitted(cairo_t *cairo, const char *text, struct label_style style)
{
    cairo_select_font_face(cairo, "sans-serif", CAIRO_FONT_SLANT_NORMAL,
                           style.is_bold ? CAIRO_FONT_WEIGHT_BOLD : CAIRO_FONT_WEIGHT_NORMAL);
    cairo_set_font_size(cairo, style.size);

    char *whole = drawable(cairo, text), *result = must_strdup(whole);
    size_t length = strlen(whole);
    size_t kept = length / 2 < MAX_KEPT_BYTES ? length / 2 : MAX_KEPT_BYTES;

    while (kept-- && advance_of(cairo, result) > style.room) {
        free(result);
        result = must_format("%.*s...%s", (int)character_start(whole, kept), whole,
                             whole + character_start(whole, length - kept));
    }
    free(whole);
    return result;
}

double label_width(cairo_t *cairo, const char *text, struct label_style style)
{
    char *shown = fitted(cairo, text, style);
    double width = advance_of(cairo, shown);

    free(shown);
    return width;
}

void label_draw(cairo_t *cairo, double x, double y, const char *text, struct label_style style)
{
    char *shown = fitted(cairo, text, style);
    double width = advance_of(cairo, shown);

    cairo_save(cairo);
    cairo_set_source_rgb(cairo, 0, 0, 0);
    cairo_translate(cairo, x, y);
    cairo_rotate(cairo, -style.angle);
    cairo_move_to(cairo, -width * style.align, style.size * CAPITAL_HEIGHT / 2);
    cairo_show_text(cairo, shown);
    cairo_new_path(cairo);
    cairo_restore(cairo);
    free(shown);
}
