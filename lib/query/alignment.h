/* Pairs the lines of two versions of one function, keeping their order. */
#pragma once

#include "model/sites.h"

#define NO_PARTNER SIZE_MAX

/* Both arrays must be sorted by line, and neither may be empty. Returns, for each row of `base`, an
 * index into `now` or NO_PARTNER. The caller frees the result. */
size_t *align_lines(const struct site_row *const *base, size_t base_count,
                    const struct site_row *const *now, size_t now_count);

/* Whether both lines' texts are known, and differ by more than a small edit. */
bool sources_conflict(const struct site *a, const struct site *b);
