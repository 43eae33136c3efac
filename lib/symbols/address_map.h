/* Maps ranges of addresses to values. A zeroed struct is empty. Add all the ranges, sort them, and
 * then search. */
#pragma once

#include <stdint.h>

#include "base/memory.h"

struct span {
    uint64_t start, end;
    uint64_t value;
};

struct spans {
    ARRAY(struct span) list;
};

/* Ignores the ranges of code that the linker has dropped, which it makes empty or moves to 0. */
void spans_add(struct spans *spans, uint64_t start, uint64_t end, uint64_t value);

/* If ranges have the same start, a search finds the one with the highest value. */
void spans_sort(struct spans *spans);

/* Returns a range that contains the address, or NULL. */
const struct span *spans_find(const struct spans *spans, uint64_t address);
