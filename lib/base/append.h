#pragma once

/* Replaces *text, which may be NULL for an empty one, with a longer one. The caller frees it. */
__attribute__((format(printf, 2, 3))) void append_format(char **text, const char *format, ...);
