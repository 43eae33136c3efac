/* The verdict of --max-peak. */
#pragma once

#include <stdio.h>

#include "query/budget.h"

void print_budget(FILE *out, const struct budget *budget, const struct spending *spending,
                  const char *doubt);
