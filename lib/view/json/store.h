/* Keeps the JSON of processes in a temporary file, until the whole report can be written. */
#pragma once

#include "model/model.h"
#include "text/json_writer.h"

struct json_store;

struct json_store *json_store_new(void);

/* Adds all processes of one trace's model. */
void json_store_add(struct json_store *store, const struct model *part);

/* Why something could not be kept or read back, as an errno; or 0. */
int json_store_error(struct json_store *store);

/* Adds the process to the open array. Returns false if the store lacks it. */
bool json_store_put(struct json_store *store, struct json_writer *json, const struct model *model,
                    const struct process_model *process);

/* Takes NULL too. */
void json_store_free(struct json_store *store);
