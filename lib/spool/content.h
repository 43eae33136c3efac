/* Telling a trace from the user's other files. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum file_content {
    CONTENT_TRACE,
    CONTENT_NONE, /* an empty file */
    CONTENT_OTHER,
    CONTENT_UNKNOWN, /* it is missing, or cannot be read */
};

/* Follows a symbolic link. The path is interpreted as in openat(). */
enum file_content content_of(int folder_fd, const char *path);

/* Returns false if the file is not a trace. */
bool read_job_id(int folder_fd, const char *path, uint64_t *id);

/* Whether a job must leave this file where it is, and not move it aside as an earlier trace. */
bool is_users_file(const char *path, enum file_content content);
