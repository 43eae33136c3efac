/* Ranges of addresses, each of which stands for something. All zeros is an empty set. */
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

/* Passes over code that the linker has dropped, whose range it makes empty or moves to 0. */
void spans_add(struct spans *spans, uint64_t start, uint64_t end, uint64_t value);

/* Of spans with the same start, the one with the highest value wins. */
void spans_sort(struct spans *spans);

/* One that holds the address, never one that is merely near it; or NULL. */
const struct span *spans_find(const struct spans *spans, uint64_t address);
