/* The environment, without libc's help: its functions allocate, a program may define its own (bash
 * does), and `environ` is not yet set when .preinit_array runs. */
#pragma once

/* NULL if the variable is unset or empty. */
const char *environment_get(const char *name);

/* Adds or replaces a "NAME=value", which must last for good. Before libc has set `environ`, this
 * does nothing. */
void environment_put(char *entry);
