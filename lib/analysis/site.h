#pragma once

#include <stdint.h>

/* A place in a program. Its texts belong to the model, so within one trace equal texts are equal
 * pointers. Each is NULL where it is unknown, and so is a line of 0. */
struct site {
    const char *function, *file, *library;
    uint32_t line;
};
