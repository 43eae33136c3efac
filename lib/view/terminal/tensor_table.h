/* The tables of a peak's tensors and modules. The space must have `tensors`. */
#pragma once

#include "model/sites.h"
#include "query/focus.h"
#include "query/modules.h"
#include "view/terminal/screen.h"

/* The columns at which each row's bytes and share of the peak end. */
#define BYTES_END 10
#define SHARE_END 16

/* Adds a header and the first `count` groups. If a group's cells do not fit side by side, each
 * group takes two rows. */
void add_tensor_table(struct screen *screen, const struct space_model *space,
                      const struct tensor_group *groups, size_t count, bool with_operators);

/* Adds a row that sums up the tensors that the table left out. */
void add_tensor_remainder(struct screen *screen, const struct space_model *space, uint64_t bytes,
                          const char *label);

/* Adds the tree of modules, with notes on its columns. The screen's `columns` must be set. With
 * `is_whole`, every module has a row, however small. */
void add_module_table(struct screen *screen, const struct space_model *space, bool is_whole);

/* Prints --by module or --by tensor for each of the main process's spaces that has the facts. If
 * none has, it says why. */
void print_tensor_tables(FILE *out, const struct focus *focus, enum grouping by, int columns,
                         bool is_whole);
