/* Starting the collector where the program will not notice it. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "spool/layout.h"

/* The collector lies at a fixed path relative to the library. If it is not there, this returns
 * false and leaves errno, and `path` holds the path that was tried. */
bool find_collector(char path[PATH_MAX]);

/* The collector inherits the two locks and none of the program's descriptors. Returns false and
 * leaves errno if no process could be created. Whether the collector then runs shows only in the
 * job's file, which gets its pid, or the errno of the failed exec. */
bool launch_collector(const char *path, const char *folder, const char *trace,
                      struct spool_job_file *file, int job_lock_fd, int name_lock_fd);
