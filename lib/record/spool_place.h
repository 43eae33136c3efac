/* Where a job's spool goes. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/* Makes a folder for its owner only. It goes under MEMTRACE_SPOOL if that is set, else inside
 * `live` if that is on a local file system, else in a temporary folder that is local. Returns false
 * and leaves errno on an error. */
bool make_spool_folder(char folder[PATH_MAX], const char *live, uint64_t job_id);

/* Writes the file in `live` that says where the spool's folder is. Returns false and leaves errno
 * on an error. */
bool point_at_spool(const char *live, const char *folder);
