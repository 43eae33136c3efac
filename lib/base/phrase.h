#pragma once

/* A short text that is passed by value, so that `make_one().text` can be an argument. */
struct phrase {
    char text[512];
};

__attribute__((format(printf, 1, 2))) struct phrase phrase_format(const char *format, ...);
