/* Gives names to one space's holdings, and adds them up in each way that the report offers. */
#pragma once

#include "analysis/sites/origins.h"

/* Fills sites->rows and sites->callers, and sites->groups if they are wanted. */
void make_tables(struct sites *sites, const struct process_context *context,
                 struct holdings *holdings);

/* Fills sites->calls. */
void make_calls(struct sites *sites, const struct process_context *context,
                const struct holdings *holdings);
