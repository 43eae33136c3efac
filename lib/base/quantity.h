/* Parses numbers as users write them. Nothing here allocates, so libmemtrace.so can use it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Accepts decimal digits and nothing else. */
bool parse_count(const char *text, uint64_t *count);

/* Accepts "4096", "64k", "1.5 GiB" or "256MB", in any letter case. All units are powers of 1024. */
bool parse_size(const char *text, uint64_t *bytes);
