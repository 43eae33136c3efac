/* Questions about files and folders that others move and delete. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Where the open file is now, or NULL. The caller frees it. */
char *path_of(int fd);

/* Whether the name in that folder is the open file's. */
bool is_named(int fd, int folder_fd, const char *name);
bool name_exists(int folder_fd, const char *name);
bool is_deleted(int fd);

/* Slower, but also true on a network file system, which renames a deleted file that is open. */
bool has_lost_name(int fd);

/* Never replaces what is at the new name. Returns false and leaves errno on an error. */
bool move_entry(int from_fd, const char *from, int to_fd, const char *to);

/* Whether the program has removed this folder, as it believes (spool/names.h). */
bool is_removed_folder(int fd);

/* If it is such a folder and is empty, it goes, and then each such folder that it was in. */
void drop_removed_folder(int fd);

/* A trace's or a spool's present path, if it lies in a removed folder, else NULL. The caller frees
 * it. */
char *find_in_removed_folders(const char *trace);

/* Whether a process has this folder or one within it open, as one that is removing it has. */
bool is_being_walked(int folder_fd);

/* Whether the process has the trace at this real path open, a folder above it, or anything of its
 * .live folder. */
bool has_trace_open(uint32_t pid, const char *trace);
