/* Turns a trace's events into a model, in one pass. Memory follows the steps, the distinct sizes
 * and the most blocks that were ever live, never the number of events. */
#pragma once

#include "analysis/core/request.h"
#include "steps/numbering.h"

struct analysis;

/* The request must outlive the analysis. */
struct analysis *analysis_begin(const struct request *request,
                                const struct observer *const *observers);

/* Takes the events of a step stream, and uses their processes' `user`. */
void analysis_event(struct analysis *analysis, const struct event *event,
                    struct stepped_process *process);

/* Whether the process's next small events may come in batches. The process may be NULL. */
bool analysis_takes_batch(const struct stepped_process *process);
void analysis_batch(const struct stepped_process *process, const struct batch *batch);

/* Call once every process has ended. Frees the analysis; the caller frees the model. */
struct model *analysis_end(struct analysis *analysis, const struct trace_outcome *outcome);
