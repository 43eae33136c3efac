/* Makes users' text safe to show. Commands, names and paths may contain any byte but NUL.
 *
 * Except where noted, these functions follow LC_CTYPE, and return only ASCII outside a UTF-8
 * locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/phrase.h"

bool locale_is_utf8(void);

/* Decodes the text's first character. Returns its length in bytes, or 0 if it is not valid
 * UTF-8. */
size_t utf8_decode(const char *text, uint32_t *code);

/* Whether the character can be shown as it is, in a UTF-8 file or terminal. */
bool is_printable(uint32_t code);

/* Replaces control characters, invisible characters and invalid bytes with escapes such as \n, \x1b
 * and \u202e. The caller frees the result. */
char *text_escaped(const char *text);

/* The same for text that goes into a file or a figure, where printable UTF-8 is kept in any
 * locale. */
char *text_for_file(const char *text);

/* Quotes the text as one word of a shell command, in a form that is safe to show. The caller frees
 * the result. */
char *text_shell_quoted(const char *text);

/* Returns how many terminal columns escaped text takes. */
int text_width(const char *text);

/* Returns how many bytes of escaped text fit in this many columns. */
size_t text_fitting(const char *text, int columns);

/* Returns the text escaped, and cut short with "..." if it is wider than this many columns. */
struct phrase phrase_of(const char *text, int columns);
