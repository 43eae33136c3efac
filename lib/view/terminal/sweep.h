/* A sweep as a table. Write errors stay in the stream. */
#pragma once

#include <stdio.h>

#include "model/sweep.h"

void print_sweep(FILE *out, const struct sweep *sweep);
