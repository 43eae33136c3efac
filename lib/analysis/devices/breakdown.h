/* Takes the layers of each device of one process: at the device's peak, at its pools' peak, and at
 * each failure. It sees blocks of every size, or small tensors would pass for slack. */
#pragma once

#include "analysis/devices/failures.h"
#include "analysis/devices/occupancy.h"

/* All zeros is a new one. */
struct breakdown_tracker {
    ARRAY(struct space_role) roles;     /* by space */
    ARRAY(struct device_watch) devices; /* in the order of the occupancy's */
    struct occupancy occupancy;
    struct refusals refusals;
};

/* Takes an allocation, free, replacement, placement or gauge. `spaces` are the process's, and must
 * include the event's. */
void breakdown_change(struct breakdown_tracker *tracker, struct space_tracker *spaces,
                      const struct event *event, const struct moment *now);

/* Fills in the failure's shortage, if it was on a device. Call before it is listed. */
void breakdown_fail(struct breakdown_tracker *tracker, struct space_tracker *spaces,
                    const struct event *event, const struct moment *now, struct failure *failure);

/* The scope has just been entered, so the levels at hand may be its peaks. */
void breakdown_look(struct breakdown_tracker *tracker, const struct moment *now);

void breakdown_resume(struct breakdown_tracker *tracker, struct space_tracker *spaces,
                      const struct live_blocks *blocks, const struct moment *now);

/* Sets the process's devices and each space's device, and frees the tracker's memory. */
void breakdown_finish(struct breakdown_tracker *tracker, struct space_tracker *spaces,
                      const struct moment *now, struct process_model *process, struct names *names);
