/* Says what a trace lacks, and which figures that touches. */
#pragma once

#include "model/model.h"
#include "trace/reader.h"

/* Sets the model's warnings and the flags beside them. */
void describe_coverage(struct model *model, const struct trace_outcome *outcome);

/* A sentence on which figures cover the whole run, or NULL if no event is missing. */
const char *coverage_note(const struct model *model);

/* Whether a warning is one of a process's notices, and so no loss. */
bool is_notice(const struct model *model, const char *warning);
