/* The command line of memtrace sweep. */
#pragma once

#include "../command.h"
#include "model/sweep.h"
#include "plot/picture_format.h"

#define PLACEHOLDER "{}"

struct sweep_options {
    ARRAY(char *) values;
    const char *space;
    struct limit limit;
    const char *csv, *figures, *traces; /* paths, or NULL */
    enum picture_format format;
    bool json, verify, unpool, restart;
    char **command;
    char **masked_command; /* for showing: without its secrets */
};

/* Returns false if the tool is finished, with *status set. Clear the options either way. */
bool sweep_options_parse(struct sweep_options *options, int argc, char **argv,
                         enum exit_status *status);
void sweep_options_clear(struct sweep_options *options);
