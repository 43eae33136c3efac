/* The model as one HTML page that needs no other file. docs/page.md describes it. */
#pragma once

#include <stdio.h>

#include "model/model.h"

/* Under 3 MB, however that is counted. */
#define MAX_PAGE_BYTES 2900000

/* The model must have its histories, groups, calls and listings. Write errors stay in the stream.
 * Returns how many processes were left out. */
size_t print_page(FILE *out, const struct model *model, const char *name, bool full_source);
