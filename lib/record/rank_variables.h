/* The variables with which a program hands out ranks by itself, as Lightning does. The report works
 * out the ranks from those of all processes. */
#pragma once

#include <stddef.h>

#include "base/rank_variables.h"

/* Fills in from the environment those that are still unknown. */
void read_rank_variables(struct rank_variables *variables);

/* Call before any variable is set. `name` need not end with a NUL. It keeps errno. */
void record_variable(const char *name, size_t length, const char *value);
