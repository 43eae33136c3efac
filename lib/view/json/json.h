/* The model as JSON. docs/report.md lists the keys. */
#pragma once

#include <stdio.h>

#include "view/json/store.h"

/* Takes from the store, unless it is NULL, the processes that it has, and returns its error. Write
 * errors stay in the stream. */
int print_json(FILE *out, const struct model *model, struct json_store *store);
