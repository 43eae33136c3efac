/* The file behind a command's name. */
#pragma once

#include <stdbool.h>

/* Looks where execvp() does. Returns NULL if there is none; the caller frees the path. */
char *program_find(const char *name);

/* Returns true, after a warning, if the loader will not put the library into this program. */
bool program_warn_if_untraceable(const char *name);
