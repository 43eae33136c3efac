#pragma once

#include <limits.h>
#include <stdbool.h>

/* Returns false and sets errno if the path would be too long. */
__attribute__((format(printf, 2, 3))) bool format_path(char path[PATH_MAX], const char *format,
                                                       ...);

/* The program may change its directory, so every path that is kept is absolute. */
bool absolute_path(char path[PATH_MAX], const char *name);

/* Whether the path is a symbolic link that another user, who is not root, has made. */
bool is_planted_link(const char *path);

/* Creates a file that holds this text and a newline. Returns false and leaves errno on an error. */
bool write_line(const char *path, const char *text);
