/* Several runs side by side, a row for each. */
#pragma once

#include <stdio.h>

#include "model/model.h"
#include "view/terminal/screen.h"

/* The model must hold a process, and need not outlive the call. */
void runs_table_add(struct screen *table, size_t number, const char *title,
                    const struct model *model);

/* Prints it if it has several runs, and empties it. Write errors stay in the stream. */
void runs_table_finish(struct screen *table, FILE *out);
