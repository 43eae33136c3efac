/* Turns a trace's events into a model, in one pass. The memory that it needs grows with the steps,
 * the distinct sizes and the most blocks that were ever live, but not with the number of events. */
#pragma once

#include "analysis/core/request.h"
#include "steps/numbering.h"

struct analysis;

/* `observers` ends with NULL. The request must outlive the analysis. */
struct analysis *analysis_begin(const struct request *request,
                                const struct observer *const *observers);

/* Takes the events of a step stream, in order. The analysis uses each process's `user`. */
void analysis_event(struct analysis *analysis, const struct event *event,
                    struct stepped_process *process);

/* Whether the process's next small events may come in batches. The process may be NULL. */
bool analysis_takes_batch(const struct stepped_process *process);
void analysis_batch(const struct stepped_process *process, const struct batch *batch);

/* Call this once every process has ended. It frees the analysis, and the caller frees the model. */
struct model *analysis_end(struct analysis *analysis, const struct trace_outcome *outcome);
