/* CPython's tables from bytecode to source lines. */
#pragma once

#include <stdint.h>

/* The line of the instruction that lies `position` bytes into a code object's bytecode, or 0 if it
 * has none. */
uint32_t python_line_at(const char *code, int32_t position);
