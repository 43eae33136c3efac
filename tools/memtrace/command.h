/* What the subcommands of memtrace share. */
#pragma once

#include <getopt.h>
#include <stdbool.h>

#include "text/complain.h"

enum exit_status {
    STATUS_DONE = 0,
    STATUS_FAILED = 1,
    STATUS_BAD_USAGE = 2,
    STATUS_OVER_LIMIT = 3,
    STATUS_UNPROVEN = 4,
    /* As in env(1) and the shells. */
    STATUS_CANNOT_SET_UP = 125,
    STATUS_CANNOT_EXECUTE = 126,
    STATUS_NOT_FOUND = 127,
};

/* As main() got them. */
extern char **own_arguments;

/* Each gets the arguments from its own name on, and returns the exit status. */
int run_command(int argc, char **argv);
int sweep_command(int argc, char **argv);

/* For getopt_long()'s '?' and ':'. Its own messages would print the argument unescaped. */
void complain_of_option(int code, const struct option *table, char **argv);

enum exit_status print_help(const char *text);

/* Whether the library would take this variable for a switch that is on. */
bool is_switched_on(const char *variable);
