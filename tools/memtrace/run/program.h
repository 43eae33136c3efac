/* Finds the file that a command's name stands for, and tells whether it can be traced. */
#pragma once

#include <stdbool.h>

/* Searches PATH as execvp() does. Returns NULL if nothing is found; the caller frees the path. */
char *program_find(const char *name);

/* Returns true, after a warning, if LD_PRELOAD will have no effect on this program. */
bool program_warn_if_untraceable(const char *name);
