/* A sweep as a figure. */
#pragma once

#include "model/sweep.h"
#include "plot/picture_format.h"

/* Writes FOLDER/sweep.pdf or the like. Returns NULL, or else a message that the caller frees. */
char *save_sweep_figure(const struct sweep *sweep, const char *folder, enum picture_format format);
