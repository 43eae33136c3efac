/* What a tool says on stderr. */
#pragma once

#include "base/warning.h"

#include <stdbool.h>

/* main() sets it. */
extern const char *tool_name;

/* One line, with the tool's name before it. All of it is escaped. */
__attribute__((format(printf, 1, 2))) void complain(const char *format, ...);

/* Returns true for NULL. Otherwise it complains of the error, and frees it. */
bool succeeded(char *error);

/* Returns false after a message if anything printed so far could not be written. Call it right
 * after printing, while errno still tells why. */
bool flush_output(void);

/* A line for each, which names the trace or folder that they are about. */
void complain_of_warnings(const char *source, const struct warnings *warnings);
