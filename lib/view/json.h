/* The model as JSON. docs/report.md lists the keys. */
#pragma once

#include <stdio.h>

#include "analysis/model.h"

/* Write errors stay in the stream. */
void print_json(FILE *out, const struct model *model);
