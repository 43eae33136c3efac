#pragma once

#include "model/model.h"

/* The indices of the model's processes, trace by trace, each followed by its descendants. The
 * caller frees the array. */
size_t *tree_order(const struct model *model);
