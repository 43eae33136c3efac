/* Maps ranges of addresses to values. A zeroed struct is empty. Add all the ranges, sort them, and
 * then search. */
#pragma once

#include <stdint.h>

#include "base/memory.h"

struct code_range {
    uint64_t start, end;
    uint64_t value;
};

struct address_map {
    ARRAY(struct code_range) list;
};

/* Ignores the ranges of code that the linker has dropped, which it makes empty or moves to 0. */
void address_map_add(struct address_map *ranges, uint64_t start, uint64_t end, uint64_t value);

/* If ranges have the same start, a search finds the one with the highest value. */
void address_map_sort(struct address_map *ranges);

/* Returns a range that contains the address, or NULL. */
const struct code_range *address_map_find(const struct address_map *ranges, uint64_t address);
