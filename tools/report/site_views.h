#pragma once

#include "options.h"

/* Prints what --by and --lines ask for. Returns false after a message. */
bool print_site_views(const struct options *options, const struct model *model);
