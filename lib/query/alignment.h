/* Pairs the lines of two versions of one function, keeping their order. */
#pragma once

#include "model/sites.h"

#define NO_PARTNER SIZE_MAX

/* Both are in order of line, and neither is empty. Returns for each of `base` an index into `now`,
 * or NO_PARTNER. The caller frees it. */
size_t *align_lines(const struct site_row *const *base, size_t base_count,
                    const struct site_row *const *now, size_t now_count);

/* Both texts are known, and one is no small edit of the other. */
bool sources_conflict(const struct site *a, const struct site *b);
