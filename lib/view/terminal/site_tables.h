/* The tables of --by. */
#pragma once

#include <stdio.h>

#include "model/grouping.h"
#include "model/model.h"

/* One table for each space of the process that leads. Rows are at most `columns` wide. */
void print_groups(FILE *out, const struct model *model, enum grouping by, int columns);
