/* The environment in which a command is traced. */
#pragma once

#include <stdbool.h>

/* A file of the installed tree that this program is part of. The caller frees the path. */
char *path_in_tree(const char *relative);

/* Sets our own variables, for the commands that we start. Returns false after a message. */
bool set_up_preload(bool unpool);

/* Whether the library would take this variable for a switch that is on. */
bool is_switched_on(const char *variable);
