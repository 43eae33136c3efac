/* Starting the collector where the program will not notice it. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* It lies at a fixed place relative to the library. Returns false and leaves errno if it is not
 * there; `path` then names what was tried. */
bool find_collector(char path[PATH_MAX]);

/* The collector gets the two locks and none of the program's descriptors. Returns false and leaves
 * errno if no process could be made. Whether it then runs shows only in the job's file. */
bool launch_collector(const char *path, const char *folder, const char *trace, int job_lock_fd,
                      int name_lock_fd);
