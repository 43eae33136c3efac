/* What the collector and the report must agree on about source files. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether a Python file is part of the standard library or of an installed package. */
bool is_installed_source(const char *path);

/* 64-bit FNV-1a of the content, with its lowest bit set; or 0 if it is not a regular file of at
 * most 4 MiB that can be read. */
uint64_t source_checksum(const char *path);
