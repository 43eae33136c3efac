/* The JSON's parts on devices: their layers, and how they stood at a failure. */
#pragma once

#include "analysis/model.h"
#include "view/json_writer.h"

/* These add members to the open object of a process, and of a failure. */
void put_devices(struct json_writer *json, const struct process_model *process);
void put_shortage(struct json_writer *json, const struct process_model *process,
                  const struct failure *failure);
