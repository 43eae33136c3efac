/* The parts of the JSON that have files of their own. Each adds members to the open object. */
#pragma once

#include "view/json/values.h"

/* Of a space, and of anything that has a site. */
void put_sites(struct json_writer *json, const struct space_model *space);
void put_site(struct json_writer *json, const char *key, const struct site *site);

/* Of a peak. */
void put_roles(struct json_writer *json, const struct space_model *space);

/* Of a failure. */
void put_shortage(struct json_writer *json, const struct process_model *process,
                  const struct failure *failure);

/* A member of the report's "processes". */
void put_whole_process(struct json_writer *json, const struct model *model,
                       const struct process_model *process);

/* Of a process. */
void put_membership(struct json_writer *json, const struct model *model,
                    const struct process_model *process);
void put_stepping(struct json_writer *json, const struct process_model *process);
void put_resident(struct json_writer *json, const struct process_model *process);
void put_devices(struct json_writer *json, const struct process_model *process);
void put_findings(struct json_writer *json, const struct process_model *process);

/* Of the job. */
void put_job_resident(struct json_writer *json, const struct model *model);

/* Of the report. */
void put_run(struct json_writer *json, const struct model *model);
void put_difference(struct json_writer *json, const struct model *model);

void put_cause_of_end(struct json_writer *json, const struct process_model *process);
void put_untraced(struct json_writer *json, const struct model *model);
