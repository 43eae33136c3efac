/* The environment in which a command is traced. */
#pragma once

#include <stdbool.h>

/* Sets our own variables, for the commands that we start. Returns false after a message. */
bool preload_set_up(bool unpool);

/* Whether the library would take this variable for a switch that is on. */
bool is_switched_on(const char *variable);
