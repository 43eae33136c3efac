/* The one function that the plug-in exports. Only plot.c is linked into memtrace. The other files
 * of this folder make up lib/memtrace/plot.so, so that only a figure loads cairo. */
#pragma once

#include <stdio.h>

#include "plot/plot.h"

/* Draws the plot into the stream. Returns NULL, or a constant text that says what went wrong. */
typedef const char *plot_renderer(const struct plot *plot, enum picture_format format,
                                  FILE *stream);

__attribute__((visibility("default"))) plot_renderer memtrace_plot_render;
