/* Chooses among an event group's loops, which may be nested, and turns the periods of the best into
 * steps. */
#pragma once

#include "steps/periods.h"

/* The plan has no step if the group has no suitable loop. */
struct step_plan detect_steps(const struct period_log *log, enum event_group group,
                              bool has_ended_well);
