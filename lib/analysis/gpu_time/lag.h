/* Measures how far the GPU ran behind the host, at the marks of one process. */
#pragma once

#include "model/model.h"
#include "trace/reader.h"

/* All zeros is a new one. */
struct lag_tracker {
    struct lag model;
    struct map open_marks; /* not yet answered */
    struct map counts;     /* by rounded lag, so that they stay few */
};

/* These take an event that carries a mark, and an EVENT_GPU_REACHED. */
void lag_mark(struct lag_tracker *tracker, const struct event *event);
void lag_answer(struct lag_tracker *tracker, const struct event *event);

/* Frees the tracker's memory. */
struct lag lag_finish(struct lag_tracker *tracker);
