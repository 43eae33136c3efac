/* A stream for views that print their rows one by one. On a terminal, it fits each row to the width
 * as a screen does. */
#pragma once

#include <stdio.h>

/* The caller closes the result, which leaves `out` open. Write errors stay in `out`. */
FILE *fitted_stream(FILE *out);
