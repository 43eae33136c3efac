/* Reads a trace ahead of the analysis, and chooses where each process's steps come from. In order
 * of preference that is its own marks, --step-at, its optimizer's updates, or a detected loop. */
#pragma once

#include "steps/plan.h"

/* `step_at` is the name given to --step-at, or NULL. The reader does not move. */
struct step_plans prescan_steps(const struct trace_reader *reader, const char *step_at);

/* For a trace that has been opened a second time. If its job is still running, the oldest events
 * may have been overwritten since the plans were made, and then they are made again. */
void prescan_again_if_wrapped(struct step_plans *plans, const struct trace_reader *reader);
