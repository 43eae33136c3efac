/* How long steps take. */
#pragma once

#include "model/model.h"

/* From the process's listed steps. The batch size may be 0. */
struct step_timing time_steps(const struct model *model, const struct process_model *process,
                              uint64_t batch_size);
