/* The environment variables under which a command is traced. */
#pragma once

#include <stdbool.h>

/* Changes our own environment, so that the commands that we start are traced. Returns false after a
 * message. */
bool preload_set_up(bool unpool);

/* Whether an on/off variable such as MEMTRACE_QUIET is on, by the same rule as in the library. */
bool is_switched_on(const char *variable);
