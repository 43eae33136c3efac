/* The model as JSON. docs/report.md lists the keys. */
#pragma once

#include <stdio.h>

#include "view/json_store.h"

/* Write errors stay in the stream. */
void print_json(FILE *out, const struct model *model);

/* The same, with the processes that the store has, if it is not NULL. Returns its error. */
int print_stored_json(FILE *out, const struct model *model, struct json_store *store);
