/* Turns the tracker of a process that has ended into its model. */
#pragma once

#include "analysis/core/process_tracker.h"

/* Call after EVENT_PROCESS_END. Frees the tracker. */
struct process_model process_finish(struct process_tracker *process);
