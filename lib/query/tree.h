#pragma once

#include "model/model.h"

/* Returns the indices of the model's processes, trace by trace, with each process followed by its
 * descendants. The caller frees the array. */
size_t *tree_order(const struct model *model);
