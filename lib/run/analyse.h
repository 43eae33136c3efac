#pragma once

#include "analysis/core/request.h"
#include "steps/plan.h"

/* Reads the whole trace, with the plans that prescan_steps() made for it and for the request's
 * `step_at`. The caller closes the reader and frees the model. */
struct model *analyse(struct trace_reader *reader, const struct step_plans *plans,
                      const struct request *request);
