#pragma once

#include <stdint.h>

/* The rank that a launcher gave this process, or -1. */
int64_t find_rank(void);
