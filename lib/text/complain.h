/* The tools' error messages, on standard error. */
#pragma once

#include "base/warning.h"

#include <stdbool.h>

/* Begins each message. main() sets it. */
extern const char *tool_name;

/* Prints the message on one line, after the tool's name. The whole message is escaped. */
__attribute__((format(printf, 1, 2))) void complain(const char *format, ...);

/* Returns true if the error is NULL. Otherwise prints the error, frees it and returns false. */
bool succeeded(char *error);

/* Returns false after a message if anything printed so far could not be written. Call it right
 * after printing, while errno still tells why. */
bool flush_output(void);

/* A line for each, which names the trace or folder that they are about. */
void complain_of_warnings(const char *source, const struct warnings *warnings);
