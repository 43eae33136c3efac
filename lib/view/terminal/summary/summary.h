/* The one-screen summary. */
#pragma once

#include <stdio.h>

#include "model/model.h"

/* The model must hold a process. The path is for the commands that the summary suggests. Write
 * errors stay in the stream. */
void print_summary(FILE *out, const struct model *model, const char *trace_path);
