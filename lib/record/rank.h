/* Reads what a launcher has put in the environment. */
#pragma once

#include "base/assignment.h"

/* The rank that a launcher gave this process, or -1. */
int64_t find_rank(struct assignment *assignment);
