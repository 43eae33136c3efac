/* Where a job's spool goes. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/* Makes an owner-only folder: under MEMTRACE_SPOOL, else inside `live` if that is on a local file
 * system, else in a temporary folder that is. Returns false and leaves errno on an error. */
bool make_spool_folder(char folder[PATH_MAX], const char *live, uint64_t job_id);

/* Writes into `live` where the folder is. Returns false and leaves errno on an error. */
bool point_at_spool(const char *live, const char *folder);
