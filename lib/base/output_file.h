/* Writes the tools' output files. A file is written as a temporary one and renamed when it is
 * complete, so a failure or a kill leaves the old file in place. Symbolic links are followed. "-",
 * the standard streams, pipes and devices are written directly. A trace is never overwritten.
 *
 * The functions that return a string return NULL on success. Otherwise they return a message with
 * the path and the cause, which the caller frees. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* The struct must not be moved while the file is open. */
struct output_file {
    FILE *stream; /* do not close it; output_finish() reports its errors */
    int fd;
    int error; /* of the first write that failed */
    char *path;
    char *target;         /* its final name, or NULL if it is written directly */
    char *temporary_name; /* its temporary name, if it has one */
};

bool names_standard_output(const char *path);

char *output_open(struct output_file *file, const char *path);

/* Both close the file. The first gives it its final name, and the second deletes it. */
char *output_finish(struct output_file *file);
void output_discard(struct output_file *file);

/* Creates the folder and its parents, unless they exist. */
char *output_make_folder(const char *path);

/* Protects this file from being overwritten, even if it does not look like a trace. */
void output_protect(const char *path);
