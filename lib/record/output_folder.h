/* Lets the program remove and remake a folder that holds hidden files (record/hidden_files.h).
 * These functions keep errno and allocate nothing. */
#pragma once

#include <stdbool.h>

/* For a folder that the kernel would not remove, since it is not empty. If it is empty as the
 * program sees it, it gets a hidden name, and true is returned. The path is as in openat(). */
bool set_folder_aside(int base_fd, const char *path);

/* Call this when the program has made or renamed something. If there is now a new folder where the
 * trace belongs, the trace is back in it on return, so it changes no folder under the program. */
void follow_output_folder(void);

/* A file of the spool may be deleted once the collector has opened it. So these wait until it has
 * opened all, if the program is about to delete one by name, or to start a program that will not be
 * traced and so will see them. The collector also writes a frame then, so the trace stays unchanged
 * for the next second, in which that program may read it. */
void before_deleting(const char *path);
void before_starting(char *const environment[]);
