/* The model's small values as JSON. Each function adds members to the open object. */
#pragma once

#include "model/model.h"
#include "text/json_writer.h"

/* UNKNOWN_BYTES is written as null. */
static inline void put_bytes_if_known(struct json_writer *json, const char *key, uint64_t bytes)
{
    json_put_number_or_null(json, key, is_known(bytes), bytes);
}

/* NO_STEP and NO_RANK are written as null. */
static inline void put_index(struct json_writer *json, const char *key, int64_t index)
{
    json_put_number_or_null(json, key, index >= 0, (uint64_t)index);
}

static inline void put_tally(struct json_writer *json, const char *key, struct tally tally)
{
    json_begin_object(json, key, JSON_FLAT);
    json_put_number(json, "count", tally.count);
    json_put_number(json, "bytes", tally.bytes);
    json_end_object(json);
}

static inline void put_classes(struct json_writer *json, const struct tally classes[CLASS_COUNT])
{
    for (enum block_class class_id = 0; class_id < CLASS_COUNT; class_id++)
        put_tally(json, class_name(class_id), classes[class_id]);
}
