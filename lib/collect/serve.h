/* The collector's main loop, which polls the spool of a running job. */
#pragma once

#include <stdbool.h>

#include "spool/layout.h"

/* Collects until the job is over, then removes the spool. If a write fails, it tells the job,
 * leaves the spool for a report to recover, and returns false. */
bool serve_job(struct spool_job *shared, const char *spool_folder, const char *trace);
