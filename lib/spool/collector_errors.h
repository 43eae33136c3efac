/* The collector's standard error is a file of the spool, so that others can say why it has ended.
 * The dynamic loader writes there too, if it cannot start the collector. */
#pragma once

#define ERRORS_NAME "errors"
#define COLLECTOR_ERROR_SIZE 256

/* The last line, without the program's name, or nothing if that line is no cause of an end. The
 * path is as in openat(). */
const char *read_collector_error(int folder_fd, const char *path, char text[COLLECTOR_ERROR_SIZE]);
