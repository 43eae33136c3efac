/* Moves a model to the GPU's clock, for --clock gpu.
 *
 * The step boundaries and the driver's blocks are replayed into a second analysis, in the order in
 * which the GPU reached them. At the end, that analysis's step times and levels replace the
 * model's. */
#pragma once

#include "analysis/core/request.h"
#include "steps/numbering.h"

struct gpu_clock;

struct gpu_clock *gpu_clock_begin(const struct request *request,
                                  const struct observer *const *observers);

/* Takes the same events as analysis_event(). */
void gpu_clock_event(struct gpu_clock *clock, const struct event *event,
                     const struct stepped_process *process);

/* `model` is what the first analysis made of the same events, before any selection. This frees the
 * clock. */
void gpu_clock_end(struct gpu_clock *clock, struct model *model);
