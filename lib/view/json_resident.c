#include "view/json_parts.h"

void put_resident(struct json_writer *json, const struct process_model *process)
{
    (void)process;
    json_begin_object(json, "resident", JSON_FLAT);
    json_put_null(json, "peak_rss_bytes");
    json_put_null(json, "peak_pss_bytes");
    json_put_null(json, "peak_device_bytes");
    json_end_object(json);
}

void put_job_resident(struct json_writer *json, const struct model *model)
{
    (void)model;
    json_put_null(json, "peak_pss_bytes");
}
