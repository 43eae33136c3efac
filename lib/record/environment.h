/* Reads and changes the environment without libc. Its functions allocate, a program may define its
 * own (bash does), and `environ` is not yet set when .preinit_array runs. */
#pragma once

/* NULL if the variable is unset or empty. */
const char *environment_get(const char *name);

/* Adds or replaces a "NAME=value". The string must stay valid for the rest of the process. Before
 * libc has set `environ`, this does nothing. */
void environment_put(char *entry);
