/* Finds the process's rank in the variables that a launcher has set. */
#pragma once

#include "base/assignment.h"

/* The rank that a launcher gave this process, or -1. */
int64_t find_rank(struct assignment *assignment);
