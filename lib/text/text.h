/* Users' text, made safe to show. Commands, names and paths may hold any bytes but NUL.
 *
 * These follow LC_CTYPE: outside a UTF-8 locale, all that they return is ASCII. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/phrase.h"

bool locale_is_utf8(void);

/* The length of the UTF-8 character at the text's start, or 0 if it is not a valid one. */
size_t utf8_decode(const char *text, uint32_t *code);

/* Whether the character can be shown as it is, in a UTF-8 file or terminal. */
bool is_printable(uint32_t code);

/* Control characters, invisible ones that steer a terminal and invalid bytes become \n, \x1b or
 * \u202e. The caller frees the result. */
char *text_escaped(const char *text);

/* The same for a file or a picture: UTF-8 stays, whatever the locale. */
char *text_for_file(const char *text);

/* As one word of a shell's command line, and safe to show. The caller frees the result. */
char *text_shell_quoted(const char *text);

/* The terminal columns that escaped text takes. */
int text_width(const char *text);

/* How many bytes of escaped text fit in these columns. */
size_t text_fitting(const char *text, int columns);

/* Escaped, and cut with "..." if it is wider than these columns. */
struct phrase phrase_of(const char *text, int columns);
