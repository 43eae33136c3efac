/* Moves a model to the GPU's clock.
 *
 * It replays the step boundaries and the device blocks in the GPU's order into a second analysis,
 * and at the end lays that one's steps and levels over the model. */
#pragma once

#include "analysis/core/request.h"
#include "trace/reader.h"

struct gpu_clock;

struct gpu_clock *gpu_clock_begin(const struct request *request);

/* Takes the same events as analysis_event(). */
void gpu_clock_event(struct gpu_clock *clock, const struct event *event);

/* The model is the one that the analysis made of those events, before any selection. Frees the
 * clock. */
void gpu_clock_end(struct gpu_clock *clock, struct model *model);
