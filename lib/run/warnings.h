/* The warnings of a run that has several traces. */
#pragma once

#include "model/model.h"
#include "run/grouping.h"

/* Replaces the warnings of `into`, which is one of the parts, with those of all the parts. A part
 * may be NULL. */
void merge_warnings(struct model *into, struct model *const *parts, size_t count,
                    bool sums_are_partial);

/* Says which traces and ranks the run lacks, and marks it incomplete if there are any. */
void warn_of_missing(struct model *model, const struct found_run *run);
