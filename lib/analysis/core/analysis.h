/* Turns a trace's events into a model, in one pass. Memory follows the steps, the distinct sizes
 * and the most blocks that were ever live, never the number of events. */
#pragma once

#include "analysis/core/request.h"
#include "trace/reader.h"

struct analysis;

/* The request must outlive the analysis. */
struct analysis *analysis_begin(const struct request *request);

/* Before any event: a map of struct step_plan, which tells each process's source of steps. */
void analysis_expect(struct analysis *analysis, const struct map *plans);

/* Between two events of a process that is in no step: an evaluation begins, or ends. */
void analysis_evaluate(const struct replayed_process *replayed, bool begins);

/* Takes events as the reader gives them, and uses their processes' `user`. */
void analysis_event(struct analysis *analysis, const struct event *event);

/* Whether the plain events after this one, which the analysis has had, may come in bursts. */
bool analysis_takes_batch(const struct event *latest);
void analysis_batch(const struct replayed_process *replayed, const struct batch *batch);

/* Call once every process has ended. Frees the analysis; the caller frees the model. */
struct model *analysis_end(struct analysis *analysis, const struct trace_outcome *outcome);
