/* An option is one row, which gives both its parsing and its part of --help. */
#pragma once

#include "options.h"

struct option_row {
    const char *name;
    const char *value; /* what --help calls it, or NULL if there is none */
    /* Returns NULL, or what is wrong with the value. */
    const char *(*parse)(struct options *options, const char *text);
    const char *help; /* in lines of up to 78 columns */
    char letter;
};

/* Those that belong to no one output. Each list of rows ends with one that has no name. */
extern const struct option_row shared_options[];

/* The index of the text among the names, or -1. */
int choice_of(const char *text, const char *const *names, int count);

/* Returns NULL, or what is wrong with the options as a whole. */
const char *check_together(const struct options *options);
