/* Splits a source file into lines, and tells whether it is the file that ran. Sources are taken
 * to be UTF-8, and the views escape any byte that is not. */
#pragma once

#include "model/sites.h"

struct source_file {
    const char *problem; /* why it could not be read, or NULL */
    char *content;       /* with secrets masked; `lines` point into it */
    ARRAY(const char *) lines;
    uint64_t checksum;
    uint64_t written_us, touched_us; /* its mtime and its ctime */
};

/* What the trace or a binary tells about the source file that ran. A field is 0 if it is
 * unknown. */
struct source_evidence {
    uint64_t checksum;
    uint64_t final_us; /* the file that ran was last written before this time, counted from 1970 */
};

/* Sets `problem` for a file that is unreadable, is over 16 MiB, or is not a regular file. It never
 * blocks on a pipe or a device. */
struct source_file source_read(const char *path);
void source_clear(struct source_file *file);

/* Tells whether the file is the one that ran. */
enum source_state source_judge(const struct source_file *file, struct source_evidence evidence);

/* The caller frees the result. */
char *with_tabs_expanded(const char *line);
