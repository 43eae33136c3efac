/* The model's small values as JSON. Each adds members to the open object. */
#pragma once

#include "model/model.h"
#include "text/json_writer.h"

/* UNKNOWN_BYTES, NO_STEP and NO_RANK are null. */
void put_bytes_if_known(struct json_writer *json, const char *key, uint64_t bytes);
void put_index(struct json_writer *json, const char *key, int64_t index);

void put_tally(struct json_writer *json, const char *key, struct tally tally);
void put_classes(struct json_writer *json, const struct tally classes[CLASS_COUNT]);
