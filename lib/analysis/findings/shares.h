/* Bytes that are put down to stacks, in a map, and the site that gets most of them. */
#pragma once

#include "analysis/core/observer.h"

/* The bytes may be negative. Stack 0 is left out. */
void shares_add(struct map *shares, uint32_t stack, double bytes);

/* Unknown if no site has more than `least` bytes. */
struct site largest_share(const struct map *shares, const struct process_context *context,
                          double least);
