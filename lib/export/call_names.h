/* What the exports of stacks call their frames. Each result is one line of valid UTF-8, which the
 * caller frees. */
#pragma once

#include "model/sites.h"
#include "query/focus.h"

/* Without its file and line. The root stands for the blocks that have no stack. */
char *name_of_call(const struct call *call);

/* "train, rank 1, pid 4242" */
char *name_of_process(const struct process_model *process);
