/* The collector's standard error goes to a file in the spool, so that other processes can say why
 * the collector ended. The dynamic loader also writes there if it cannot start the collector. */
#pragma once

#define ERRORS_NAME "errors"
#define COLLECTOR_ERROR_SIZE 256

/* Returns the file's last line without the program's name, or "" if that line does not explain an
 * exit. The path is interpreted as in openat(). */
const char *read_collector_error(int folder_fd, const char *path, char text[COLLECTOR_ERROR_SIZE]);
