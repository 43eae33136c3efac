/* The sentences for a report's warnings, and for a limit that a trace cannot prove. None is
 * escaped.
 */
#pragma once

#include "model/model.h"
#include "query/budget.h"

/* What happened and what to do, in whole sentences. The caller frees the result. */
char *warning_text(const struct warning *warning);

/* A sentence on which figures cover the whole run, or NULL if no event is missing. */
const char *coverage_note(const struct model *model);

/* Why the limit is not proven and what to do, or NULL for DOUBT_NONE. The caller frees it. */
char *doubt_text(struct doubt doubt);
