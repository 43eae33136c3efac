/* What the outputs that write files share. */
#pragma once

#include "outputs.h"

/* The --name of the run with this number, or NULL. */
const char *name_given_to(const struct options *options, size_t number);

/* Returns false, after a message, if no process has the step of --detail-step. */
bool check_detail_step(const struct options *options, const struct run *runs, size_t count);

/* Says what was written where, unless standard output carries data. */
void tell_written(const struct options *options, const char *what, const char *path,
                  const char *remark);
