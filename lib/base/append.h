#pragma once

/* Appends formatted text to *text, which is reallocated and may start as NULL. The caller frees
 * it. */
__attribute__((format(printf, 2, 3))) void append_format(char **text, const char *format, ...);
