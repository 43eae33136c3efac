/* The caveats under a figure or a chart of the page, which travel without their report. */
#pragma once

#include "query/focus.h"

/* Whole sentences, or nothing. The caller frees each. */
char *note_on_scope(const struct model *model);
char *note_on_space(const struct model *model, struct place place);
