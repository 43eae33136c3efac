/* A checkpoint holds everything that a reader needs in order to start reading at that point. Each
 * segment of a trace begins with one. */
#pragma once

#include "collect/collector.h"

bool checkpoint_is_due(const struct collector *collector);

/* Writes a checkpoint as whole frames. The current frame must be empty, except for the states of
 * new processes. */
void write_checkpoint(struct collector *collector);

/* Keeps an ended process's totals for the checkpoints to come. */
void checkpoints_remember(struct collector *collector, struct tracked *process);

void checkpoints_clear(struct checkpoints *checkpoints);
