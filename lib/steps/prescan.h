/* Reads a trace ahead of the analysis, and chooses each process's source of steps. */
#pragma once

#include "analysis/core/request.h"
#include "steps/plan.h"

/* A map of struct step_plan, for the processes that have steps. The reader does not move. */
struct map prescan_steps(const struct trace_reader *reader, const struct request *request);
