/* Works out how long a process's steps take. */
#pragma once

#include "model/model.h"

/* Uses the steps that the process's model lists. The batch size may be 0. */
struct step_timing time_steps(const struct model *model, const struct process_model *process,
                              uint64_t batch_size);
