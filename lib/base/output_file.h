/* Files that the tools write. One takes its name only once it is whole, so a failure or a kill
 * leaves what was there before. A symbolic link is written through. "-", the standard streams,
 * pipes and devices are written in place. A trace is never replaced.
 *
 * A function that returns text returns NULL, or else a message that names the path and the cause.
 * The caller frees it. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* It must stay in place while it is open. */
struct output_file {
    FILE *stream; /* it keeps its errors for output_finish(); do not close it */
    int fd;
    int error; /* of the first write that failed */
    char *path;
    char *target;     /* the name that it will take, or NULL if it is written in place */
    char *draft_name; /* its name until then, if it has one */
};

bool names_standard_output(const char *path);

char *output_open(struct output_file *file, const char *path);

/* Each closes the file. */
char *output_finish(struct output_file *file);
void output_discard(struct output_file *file);

/* With its parents, unless it exists. */
char *output_make_folder(const char *path);

/* Keeps this file from being replaced, even if it does not look like a trace. */
void output_spare(const char *path);
