#pragma once

/* A short string that is returned by value, so that `show_bytes(size).text` can be an argument and
 * nothing needs freeing. Longer text is truncated. */
struct phrase {
    char text[512];
};

__attribute__((format(printf, 1, 2))) struct phrase phrase_format(const char *format, ...);
