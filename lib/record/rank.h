/* Finds the process's rank in the variables that a launcher has set. */
#pragma once

#include <stddef.h>

#include "base/assignment.h"
#include "base/rank_variables.h"

/* The rank that a launcher gave this process, or -1. */
int64_t find_rank(struct assignment *assignment);

/* ---- Ranks that programs assign themselves */

/* Some programs assign ranks themselves by setting variables, as Lightning does. Each process
 * records those variables, and the report works out the ranks from all of them. */

/* Reads from the environment the variables that are still unknown. */
void read_rank_variables(struct rank_variables *variables);

/* Call this before the program sets any variable. `name` need not end with a NUL. It keeps
 * errno. */
void record_variable(const char *name, size_t length, const char *value);
