#include "view/json_parts.h"

/* The names of the site that holds what has no stack. */
static void put_null_names(struct json_writer *json)
{
    json_put_null(json, "function");
    json_put_null(json, "file");
    json_put_null(json, "line");
    json_put_null(json, "library");
}

void put_sites(struct json_writer *json, const struct space_model *space)
{
    json_begin_array(json, "sites", JSON_LINES);
    json_begin_object(json, NULL, JSON_FLAT);
    put_null_names(json);
    json_put_number(json, "at_peak_bytes", space->peak.bytes);
    put_tally(json, "allocations", space->allocations);
    json_end_object(json);
    json_end_array(json);
}

void put_site(struct json_writer *json, const char *key, const struct site *site)
{
    json_begin_object(json, key, JSON_FLAT);
    json_put_text(json, "function", site->function);
    json_put_text(json, "file", site->file);
    json_put_number_or_null(json, "line", site->line, site->line);
    json_put_text(json, "library", site->library);
    json_end_object(json);
}
