/* A leak in steps that the ring has dropped. Its blocks are still live, and each knows its step. */
#pragma once

#include "analysis/findings/climb.h"
#include "analysis/findings/finder.h"

/* None unless the steps are marked, too few were kept to tell, and all others left something. */
struct climb climb_of_survivors(const struct evidence *evidence);

/* The site that made most of those blocks. */
struct site site_of_survivors(const struct evidence *evidence, uint64_t bytes);
