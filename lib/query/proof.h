/* Whether a trace proves that a peak was no higher than a limit. docs/ci.md has the rules. */
#pragma once

#include "query/budget.h"
#include "query/selection.h"

/* For a spending that is within its budget: why the true peak may not have been, and what to do
 * about that, in whole sentences. NULL if it is proven. The caller frees it. */
char *doubt_about_budget(const struct model *model, const struct selection *selection,
                         const struct budget *budget, const struct spending *spending);

/* Whether a part of what the space held is missing from the trace, whatever the limit. */
bool lacks_part_of(const struct model *model, const char *space);
