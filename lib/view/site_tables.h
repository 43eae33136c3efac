/* The tables of --by. */
#pragma once

#include <stdio.h>

#include "analysis/grouping.h"
#include "analysis/model.h"

/* One table for each space of the process that leads. Rows are at most `columns` wide. */
void print_groups(FILE *out, const struct model *model, enum grouping by, int columns);
