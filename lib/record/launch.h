/* Starting the collector where the program will not notice it. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "spool/layout.h"

/* It lies at a fixed place relative to the library. Returns false and leaves errno if it is not
 * there; `path` then names what was tried. */
bool find_collector(char path[PATH_MAX]);

/* The collector gets the two locks and none of the program's descriptors. Returns false and leaves
 * errno if no process could be made. Whether it then runs shows only in the job's file, which also
 * gets its pid, or the errno with which it could not be executed. */
bool launch_collector(const char *path, const char *folder, const char *trace,
                      struct spool_job_file *file, int job_lock_fd, int name_lock_fd);
