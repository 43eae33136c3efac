/* Every process of a run, below the one that started it. */
#pragma once

#include <stdio.h>

#include "model/model.h"

/* Write errors stay in the stream. */
void print_tree(FILE *out, const struct model *model);
