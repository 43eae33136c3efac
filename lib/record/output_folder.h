/* Lets the program remove and recreate a folder that holds hidden files (record/hidden_files.h).
 * These functions keep errno and allocate nothing. */
#pragma once

#include <stdbool.h>

/* Call this when the kernel would not remove a folder because it is not empty. If it holds only
 * hidden files, it is renamed to a hidden name, and the function returns true. The path is
 * interpreted as in openat(). */
bool set_folder_aside(int base_fd, const char *path);

/* Call this when the program has created or renamed a folder. If there is now a new folder where
 * the trace belongs, this waits until the trace is back in it. That way the folder does not change
 * later, while the program is using it. */
void follow_output_folder(void);

/* A spool file can safely be deleted once the collector has opened it. These two wait until it has
 * opened all of them. The first is called before the program deletes a file by name. The second is
 * called before it starts a program, which will see the files if it is not traced.
 *
 * The collector also writes a frame at that time. The trace then stays unchanged for the next
 * second, in which the new program may be reading it. */
void before_deleting(const char *path);
void before_starting(char *const environment[]);
