#include "view/json_parts.h"

void put_findings(struct json_writer *json, const struct process_model *process)
{
    (void)process;
    json_begin_array(json, "findings", JSON_LINES);
    json_end_array(json);
}
