/* Questions about files and folders that others move and delete. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Where the open file is now, or NULL. The caller frees it. */
char *path_of(int fd);

/* Whether `name` in the folder `folder_fd` is the open file `fd`. */
bool is_named(int fd, int folder_fd, const char *name);
bool name_exists(int folder_fd, const char *name);
bool is_deleted(int fd);

/* Slower than is_deleted(), but it also works on network file systems, which rename a deleted file
 * while it is open. */
bool has_lost_name(int fd);

/* Never replaces what is at the new name. Returns false and leaves errno on an error. */
bool move_entry(int from_fd, const char *from, int to_fd, const char *to);

/* Whether this is a folder that the program removed, and that was renamed instead
 * (spool/names.h). */
bool is_removed_folder(int fd);

/* If this is such a folder and is empty, removes it, and then each such folder around it. */
void drop_removed_folder(int fd);

/* If a trace or a spool lies in a removed folder, returns its current path, which the caller frees.
 * Otherwise returns NULL. */
char *find_in_removed_folders(const char *trace);

/* Whether any process has this folder, or one inside it, open for reading, as a process that is
 * removing it would. */
bool is_being_traversed(int folder_fd);

/* Whether the process has any of these open: the trace, whose real path is given, a folder above
 * it, or anything in its .live folder. */
bool has_trace_open(uint32_t pid, const char *trace);
