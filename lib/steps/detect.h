/* Chooses among a lane's loops, which may lie within each other, and makes steps of its turns. */
#pragma once

#include "steps/periods.h"

/* The plan has no step if the lane has no such loop. */
struct step_plan detect_steps(const struct period_log *log, enum event_group group,
                              bool has_ended_well);
