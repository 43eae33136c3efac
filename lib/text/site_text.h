/* How a site is shown to the user. Each phrase is escaped, and is no wider than `columns`. */
#pragma once

#include "model/site.h"

/* Starts the row of a library's line, beneath the row of the user's line that led to it. */
#define INNER_SITE_PREFIX "  in "
#include "text/text.h"

/* "train.py:128", "grow (list.c:40)", "grow (libfoo.so)", "libfoo.so+0x1a2b" or "(line not
 * recorded)". */
struct phrase site_phrase(const struct site *site, int columns);

/* What to show beside the site: the source text of its line; failing that, "in forward" for Python;
 * or else nothing. */
struct phrase site_detail(const struct site *site, int columns);

/* Both: "train.py:128   loss = criterion(model(x), y)". */
struct phrase site_with_source(const struct site *site, int columns);
