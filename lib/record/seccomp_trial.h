/* A filter that an untraced program has installed cannot be read, but its effect can be tested. */
#pragma once

#include <stdbool.h>

/* Makes each of memtrace's system calls in a child, and adds a filter that forbids those that
 * killed it. Returns whether there were any. */
bool find_fatal_calls(void);
