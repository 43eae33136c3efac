/* Gives names to one space's holdings, and adds them up in each way that the report offers. */
#pragma once

#include "analysis/sites/origins.h"

/* Fills sites->rows and sites->callers, and sites->groups if they are wanted. */
void sites_make_tables(struct sites *sites, const struct process_context *context,
                       struct origin_shares *origins);

/* Fills sites->calls. */
void sites_make_calls(struct sites *sites, const struct process_context *context,
                      const struct origin_shares *origins);
