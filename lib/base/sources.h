/* Rules about source files that the collector and the report must both follow. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether a Python file is part of the standard library or of an installed package. */
bool is_installed_source(const char *path);

/* Returns the 64-bit FNV-1a hash of the file's content, with its lowest bit set. Returns 0 unless
 * the path is a readable regular file of at most 4 MiB. */
uint64_t source_checksum(const char *path);
