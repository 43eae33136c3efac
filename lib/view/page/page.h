/* The model as one HTML page that needs no other file. docs/figures.md describes it. */
#pragma once

#include <stdio.h>

#include "model/model.h"

/* The page stays under 3 MB, whether a megabyte is 10^6 or 2^20 bytes. */
#define MAX_PAGE_BYTES 2900000

/* The model must have its histories, groups, calls and listings. The caller checks the stream for
 * write errors. Returns how many processes did not fit on the page. */
size_t print_page(FILE *out, const struct model *model, const char *name, bool full_source);
