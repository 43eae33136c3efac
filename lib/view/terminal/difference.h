/* The tables of --diff. */
#pragma once

#include <stdio.h>

#include "query/difference.h"

/* The titles are not escaped. With `is_whole`, no site is left out. */
void print_difference(FILE *out, const struct difference *difference, const char *base_title,
                      const char *title, bool is_whole);
