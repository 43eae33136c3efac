#include "view/json_parts.h"

void put_stepping(struct json_writer *json, const struct process_model *process)
{
    json_put_text(json, "step_source", process->step_count ? "api" : "none");
}

void put_roles(struct json_writer *json, const struct space_model *space)
{
    (void)json;
    (void)space;
}
