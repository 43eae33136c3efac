/* The JSON of a framework's tensors: their modules, shapes and roles. */
#include "model/tensors.h"

#include <stdlib.h>

#include "view/json/parts.h"

void put_roles(struct json_writer *json, const uint64_t bytes[ROLE_COUNT])
{
    json_begin_object(json, "roles", JSON_FLAT);
    for (enum role role = 0; role < ROLE_COUNT; role++)
        json_put_number(json, role_name(role), bytes[role]);
    json_end_object(json);
}

void put_shape(struct json_writer *json, const char *shape, const char *dtype)
{
    if (shape) {
        json_begin_array(json, "shape", JSON_FLAT);
        for (char *end; *shape; shape = end + (*end == ','))
            json_put_number(json, NULL, strtoull(shape, &end, 10));
        json_end_array(json);
    } else {
        json_put_null(json, "shape");
    }
    json_put_text(json, "dtype", dtype);
}

static void put_module(struct json_writer *json, const char *key, const struct module_id *module)
{
    json_put_text(json, key, module->path);
    json_put_number_or_null(json, "model", module->model, module->model);
}

void put_failed_tensor(struct json_writer *json, const struct failure *failure)
{
    put_shape(json, failure->shape, failure->dtype);
    put_module(json, "module", &failure->module);
    json_put_text(json, "phase", phase_name(failure->phase));
}

static void put_module_row(struct json_writer *json, const struct module_row *row)
{
    json_begin_object(json, NULL, JSON_FLAT);
    put_module(json, "path", &row->module);
    json_put_text(json, "class", row->module.class_name);
    json_put_text(json, "model_class", row->module.model_class);
    json_put_number(json, "at_peak_bytes", row->at_peak_bytes);
    put_roles(json, row->role_bytes);
    json_put_number(json, "mapped_parameter_bytes", row->mapped_bytes);
    json_end_object(json);
}

static void put_tensor_row(struct json_writer *json, const struct tensor_row *row)
{
    json_begin_object(json, NULL, JSON_FLAT);
    put_shape(json, row->shape, row->dtype);
    json_put_number(json, "count", row->blocks.count);
    json_put_number(json, "at_peak_bytes", row->blocks.bytes);
    json_put_text(json, "role", role_name(row->role));
    json_put_text(json, "kind", tensor_kind_name(row->kind));
    json_put_text(json, "phase", phase_name(row->phase));
    put_module(json, "module", &row->module);
    json_put_text(json, "op", row->op);
    put_site(json, "site", &row->site);
    put_site(json, "inner_site", &row->inner);
    json_end_object(json);
}

void put_tensors(struct json_writer *json, const struct tensors *tensors)
{
    json_put_number(json, "mapped_parameter_bytes", tensors->mapped_parameter_bytes);
    json_put_number(json, "kv_cache_bytes", tensors->kv_cache_bytes);
    json_begin_array(json, "modules", JSON_LINES);
    for (size_t i = 0; i < tensors->modules.count; i++)
        put_module_row(json, &tensors->modules.items[i]);
    json_end_array(json);
    json_begin_array(json, "tensors", JSON_LINES);
    for (size_t i = 0; i < tensors->rows.count; i++)
        put_tensor_row(json, &tensors->rows.items[i]);
    json_end_array(json);
}
