/* Measures the runs of a sweep, and predicts the largest value that fits. */
#pragma once

#include "model/sweep.h"

/* Plain decimals such as 8 and 0.5 are numbers. All else is text, including 007 and 1e3. */
struct trial *trial_new(const char *value);

/* Reads the trial's traces, and fills in all that follows from them and from its status. */
void trial_measure(struct trial *trial, const char *space);
void trial_free(struct trial *trial);

/* Replaces the prediction with one from all trials and checks so far. */
void sweep_predict(struct sweep *sweep);

/* Frees the prediction, the trials and the checks. */
void sweep_clear(struct sweep *sweep);
