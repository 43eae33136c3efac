/* A sweep as JSON and as CSV. Write errors stay in the stream. */
#pragma once

#include <stdio.h>

#include "model/sweep.h"

void print_sweep_json(FILE *out, const struct sweep *sweep, bool traces_are_kept);
void print_sweep_csv(FILE *out, const struct sweep *sweep);
