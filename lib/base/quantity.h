/* Numbers as users write them. Nothing here allocates, so the library can use it too. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Decimal digits and nothing else. */
bool parse_count(const char *text, uint64_t *count);

/* "4096", "64k", "1.5 GiB", "256MB": any case, in powers of 1024. */
bool parse_size(const char *text, uint64_t *bytes);
