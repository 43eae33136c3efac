/* The source of --lines, with memory beside each line. */
#pragma once

#include <stdio.h>

#include "query/focus.h"

/* The process and space whose listing tells the most; `space` is NULL if none has one. */
struct place place_of_listing(const struct model *model);
void print_listing(FILE *out, const struct model *model, struct place place);
